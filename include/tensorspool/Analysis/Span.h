// A loop's span is what must be split along with it: the loop, every op that touches one of its lists (such
// as the loop of its gradient, which pops its tapes), and the ops that lie between those.
#pragma once

#include "tensorspool/Analysis/Ops.h"

#include <deque>
#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

/// Why a loop cannot be split. The analyses of rows throw it.
struct Obstacle {
  mlir::Operation* op;
  /// The rest of a sentence that starts with the op's name.
  const char* reason;
};

/// All versions of one list. Each write takes the only version that is still needed, so one buffer serves.
struct ListFamily {
  mlir::Operation* creator = nullptr;
  mlir::TensorType item;
  /// Those that make, change or read a version, without loops and branches.
  llvm::SetVector<mlir::Operation*> ops;
  llvm::SmallVector<mlir::Operation*> writes;
  bool isTape = false; ///< Only pushed and popped.
  bool grows = false;  ///< A write may lengthen it.
  /// As the gradient of an array that has grown is, which gets shorter at each step.
  bool isResized = false;

  bool isView() const { return writes.empty() && is(creator, Op::TensorListFromTensor); }
};

/// Needs a function without casts.
class Span {
public:
  /// With `follows`, it also takes in such ops that need only its results, up to and including reductions.
  /// With `takesSiblings`, it takes in each loop that feeds it and has a gradient still to come, as the other
  /// direction of a bidirectional RNN has. The span of such a loop would otherwise surround this one.
  explicit Span(mlir::scf::WhileOp loop, bool takesSiblings = false,
                llvm::function_ref<bool(mlir::Operation*)> follows = {});
  /// Just these ops of one block, in order. They have no lists, and no op among them needs their results.
  explicit Span(llvm::ArrayRef<mlir::Operation*> chosen)
      : ops(chosen), block_(chosen[0]->getBlock()), members_(llvm::from_range, chosen) {}

  bool contains(mlir::Operation* op) const;
  /// Whether it contains the op, and not in a branch that hardly ever runs. A tile gives up at such a branch.
  bool runs(mlir::Operation* op) const;
  /// Whether the value is at hand before the span starts.
  bool isInput(mlir::Value value) const;
  /// Calls `visit` for each op that runs, outer ones first.
  void walk(llvm::function_ref<void(mlir::Operation*)> visit) const;
  /// Null unless the value is a list.
  const ListFamily* familyOf(mlir::Value value) const { return families_.lookup(value); }
  /// The results that other ops use.
  llvm::SmallVector<mlir::Value> outputs() const;

  /// In the order of their block.
  llvm::SmallVector<mlir::Operation*> ops;
  /// The other ops among them that must wait until all have run.
  llvm::SmallVector<mlir::Operation*> followers;

private:
  void add(mlir::Operation* op);
  void addFamilyOf(mlir::Value list, mlir::Operation* user);
  void addOpsBetween();
  void addSiblings();
  void addTail(llvm::function_ref<bool(mlir::Operation*)> follows);

  mlir::Block* block_;
  llvm::SetVector<mlir::Operation*> members_;
  std::deque<ListFamily> lists_;
  llvm::DenseMap<mlir::Value, const ListFamily*> families_;
};

/// The uses whose values become a result of a loop or a branch, apart from a branch that hardly ever runs.
llvm::SmallVector<mlir::OpOperand*, 2> usesCarriedInto(mlir::Operation* op, unsigned result);

} // namespace tensorspool
