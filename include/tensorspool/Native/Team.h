// The threads of a GPU that do one tile of a region together: one thread, a group, or the whole grid.
//
// All of them run the tile's code, and each has its own copy of every value in registers. Only loops over the
// elements of a tensor are shared out. So branches are the same for the whole team, and the inline forms need
// to know nothing of it. Barriers are put in afterwards, where the accesses to memory call for them.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace tensorspool::native {

/// A thread keeps an array of no more elements in registers, even if it is indexed.
inline constexpr int64_t kMostSelected = 32;

class Team {
public:
  using Values = llvm::SmallVector<llvm::Value*, 2>;

  virtual ~Team() = default;

  virtual bool isOneThread() const = 0;
  virtual bool isWholeGrid() const = 0;
  /// Whether there are several threads, and all of them are at this point of the code.
  virtual bool isTogether() const = 0;

  /// Of an operand of the kernel, which is contiguous.
  virtual llvm::Value* addressOfOperand(int operand) = 0;
  virtual llvm::Value* dimensionOfOperand(int operand, int axis) = 0;
  virtual llvm::Value* addressOfConstant(int index) = 0;
  /// Uninitialised. Each call gives other memory, which is the same whenever the run comes to this point.
  virtual llvm::Value* memory(llvm::IRBuilderBase& code, llvm::Value* bytes) = 0;
  /// As spool.room and spool.need_room. The team must be together.
  virtual llvm::Value* room() = 0;
  virtual void needRoom(llvm::IRBuilderBase& code, llvm::Value* slots) = 0;

  /// Runs `body` for each tile that the team takes, and ends the function.
  virtual void forEachTile(llvm::IRBuilderBase& code, llvm::function_ref<void(llvm::Value*)> body) = 0;

  /// One thread runs `body` for each index in [0, count). The team must be together, here and below.
  virtual void shareOut(llvm::IRBuilderBase& code, llvm::Value* count,
                        llvm::function_ref<void(llvm::Value*)> body) = 0;
  /// Joins the values of all threads, and gives each the result. `neutral` changes nothing in a join.
  virtual Values combine(llvm::IRBuilderBase& code, Values own, const Values& neutral,
                         llvm::function_ref<Values(const Values&, const Values&)> join) = 0;
  /// Marks a step of a loop that may be long.
  virtual void mayStop(llvm::IRBuilderBase& code) = 0;
};

} // namespace tensorspool::native
