// A kernel while it is being made. Draft.cpp has the order of the steps.
#pragma once

#include "tensorspool/Native/Team.h"
#include "tensorspool/runtime/cuda/Launch.h"

#include <llvm/IR/PassManager.h>

namespace tensorspool::cuda {

using runtime::cuda::KernelImage;
using runtime::cuda::Parameter;
using Ir = llvm::Value*;

inline constexpr int kWarp = KernelImage::kWarp;
/// Of the 48 KB on the chip that a block gets without asking.
inline constexpr int64_t kMostSharedBytes = 46 << 10;

/// Calls that stand for what is decided later.
enum class Marker {
  Parameter, ///< (position) An argument of the kernel.
  Memory,    ///< (bytes) Team::memory().
  Begin,     ///< (most elements) Of a section, in which each thread does its own elements.
  End,       ///< ()
  Element,   ///< (index, round) The index of a thread's element, which is `rank + round * threads`.
  Step,      ///< () Team::mayStop().
  Barrier,   ///< () For the whole team.
};

/// Throws the Unimplemented error that leaves a region to the CPU.
[[noreturn]] void refuse(const llvm::Twine& reason);

class Kernel final : public native::Team {
public:
  struct Operand {
    bool isWritten;
    /// Whether it is one number, which is passed as an argument.
    bool isPassed;
    int64_t bytes; ///< -1 where only the run knows.
  };

  Kernel(llvm::Module& module, int teamSize, std::vector<Operand> operands);

  bool isOneThread() const override { return image.teamSize == 1; }
  bool isWholeGrid() const override { return image.teamSize == KernelImage::kWholeGrid; }
  bool isInWarp() const { return !isWholeGrid() && image.teamSize <= kWarp; }
  bool isTogether() const override { return !isOneThread() && !isInSection_; }
  Ir addressOfOperand(int operand) override;
  Ir dimensionOfOperand(int operand, int axis) override;
  Ir addressOfConstant(int index) override;
  Ir memory(llvm::IRBuilderBase& code, Ir bytes) override;
  Ir room() override { return parameter({Parameter::Room}); }
  void needRoom(llvm::IRBuilderBase& code, Ir slots) override;
  void shareOut(llvm::IRBuilderBase& code, Ir count, llvm::function_ref<void(Ir)> body) override;
  Values combine(llvm::IRBuilderBase& code, Values own, const Values& neutral,
                 llvm::function_ref<Values(const Values&, const Values&)> join) override;
  void mayStop(llvm::IRBuilderBase& code) override;
  void forEachTile(llvm::IRBuilderBase& code, llvm::function_ref<void(Ir)> body) override;

  llvm::CallInst* mark(llvm::IRBuilderBase& code, Marker marker, llvm::ArrayRef<Ir> arguments = {},
                       llvm::Type* result = nullptr);
  bool is(const llvm::Value* value, Marker marker) const;
  llvm::SmallVector<llvm::CallInst*> all(Marker marker) const;
  /// Null unless the value is that of a parameter.
  const Parameter* parameterOf(const llvm::Value* value) const;
  /// Of a tensor that the kernel only reads. -1 for any other parameter, and where only the run knows.
  int64_t inputBytes(const Parameter& parameter) const;

  /// These give values that the whole function can use.
  Ir parameter(Parameter parameter);
  /// Starts as `first`, if that is given.
  llvm::AllocaInst* variable(llvm::Type* type, llvm::Constant* first = nullptr);
  /// Memory on the chip that the block shares.
  Ir sharedMemory(int64_t bytes);
  int addWorkspace(int64_t bytes);

  /// These are 64-bit integers. A thread's rank is its number in its team.
  Ir threadInBlock(llvm::IRBuilderBase& code) const;
  Ir block(llvm::IRBuilderBase& code) const;
  Ir blocks(llvm::IRBuilderBase& code) const;
  Ir threadInGrid(llvm::IRBuilderBase& code) const;
  Ir rank(llvm::IRBuilderBase& code) const;
  Ir team(llvm::IRBuilderBase& code) const;
  /// The lanes of the warp that the thread's team has.
  Ir laneMask(llvm::IRBuilderBase& code) const;

  /// Writes a field of runtime::cuda::Signals.
  void signal(llvm::IRBuilderBase& code, int64_t offset, Ir value);
  void signalStop(llvm::IRBuilderBase& code);
  /// That, and no more room would help.
  void signalFailure(llvm::IRBuilderBase& code);
  /// The team must be together.
  void giveUpIf(llvm::IRBuilderBase& code, Ir condition, llvm::function_ref<void()> lastWords = {});

  llvm::Function* function;
  KernelImage image;
  const std::vector<Operand> operands;
  int64_t sharedBytes = 0;

private:
  llvm::IRBuilder<> atEntry() const;
  Ir blockSize(llvm::IRBuilderBase& code) const;
  Ir threads(llvm::IRBuilderBase& code) const;

  llvm::SmallDenseMap<const llvm::Function*, Marker> markers_;
  bool isInSection_ = false;
};

// Control flow, for a builder at the end of a block.
llvm::BasicBlock* newBlock(llvm::IRBuilderBase& code);
void when(llvm::IRBuilderBase& code, Ir condition, llvm::function_ref<void()> body, bool isRare = false);
/// For `first`, `first + stride` and so on, while that is below `end`.
void forRange(llvm::IRBuilderBase& code, Ir first, Ir end, Ir stride, llvm::function_ref<void(Ir)> body);
/// Puts code, which may branch, in the place of an instruction. `emit` returns its value, or null.
void replace(llvm::Instruction* old, llvm::function_ref<Ir(llvm::IRBuilderBase&)> emit);

/// Unlike IRBuilder's difference of pointers, it has no division to hide an address's formula.
inline Ir bytesBetween(llvm::IRBuilderBase& code, Ir start, Ir address) {
  return code.CreateSub(code.CreatePtrToInt(address, code.getInt64Ty()),
                        code.CreatePtrToInt(start, code.getInt64Ty()));
}

/// In bytes, of a load or a store.
inline int64_t widthOf(llvm::Instruction* access) {
  return access->getDataLayout().getTypeStoreSize(getLoadStoreType(access));
}

void waitForBlock(llvm::IRBuilderBase& code);

// The steps.
void cutFailures(Kernel& kernel);
void measureGrid(Kernel& kernel, llvm::FunctionAnalysisManager& analyses);
void placeStopChecks(Kernel& kernel, llvm::FunctionAnalysisManager& analyses);
void placeMemory(Kernel& kernel, llvm::FunctionAnalysisManager& analyses);
void lowerBarriers(Kernel& kernel);
void replaceLibm(llvm::Function& function);
void markShortLoops(llvm::Function& function, llvm::FunctionAnalysisManager& analyses);
void indexBySelecting(llvm::Function& function);
/// Adds the parameters that readAhead() needs later.
void askForSizes(Kernel& kernel);
void readAhead(Kernel& kernel, llvm::FunctionAnalysisManager& analyses);
void keepWeightsInRegisters(const Kernel& kernel, llvm::FunctionAnalysisManager& analyses);

} // namespace tensorspool::cuda
