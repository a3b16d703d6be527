#pragma once

#include "Frame.h"
#include "tensorspool/Analysis/LastUses.h"
#include "tensorspool/Analysis/Loops.h"
#include "tensorspool/Native/Emit.h"

namespace tensorspool::native {

/// From this size on, a tensor that has memory of its own is pushed on a list by reference.
inline constexpr int64_t kLargeItemBytes = 8192;

class Emitter;

/// Emits an op without calling its kernel, or returns false before it has changed anything.
using InlineForm = bool (*)(Emitter&);
using InlineForms = llvm::StringMap<InlineForm>;

/// Walks a function, and keeps for each live value the Array that holds it.
class Emitter {
public:
  Emitter(llvm::Function* function, runtime::ProgramImage& image, const EmitOptions& options);
  void emitFunction(mlir::func::FuncOp function);
  void emitKernel(mlir::Operation* region, mlir::ValueRange inputs, llvm::ArrayRef<mlir::Operation*> views,
                  Team& team);

  Code code;
  Frame frame;
  /// The op being emitted, which the methods below speak of.
  mlir::Operation* op = nullptr;

  Array operator[](mlir::Value value);
  Array in(int operand) { return (*this)[op->getOperand(operand)]; }
  std::optional<Integers> constantIn(int operand) { return constantIntegers(op->getOperand(operand)); }
  /// Nothing unless the operand is a constant that names an axis of this rank.
  std::optional<int> axisIn(int operand, int rank);
  /// The elements of a short integer operand of static shape.
  std::optional<Dims> integersIn(int operand);
  bool isDefined(mlir::Value value) const { return bindings_.contains(value); }
  /// Binds a result, and decides whether to compute it now.
  bool define(Array array, int result = 0);
  /// Whether a result should be computed straight into a slot, because it is going to need one.
  bool needsSlot(int result = 0);

  /// Goes on only if the condition holds. It must fail just where the op's kernel does, which words the
  /// error. Not for use inside a loop of the op's own.
  void check(Ir condition);
  /// The same, for an error that depends on more than shapes and indices.
  void check(Ir condition, llvm::StringRef message);

  /// Whether nothing but this operand refers to its slot, and it is not needed after the op.
  bool isDonatable(int operand);
  /// The operand as the whole of a slot that the op may change. The runtime still copies what is shared.
  Array take(int operand);
  /// The operand as contiguous memory that the op may change. The other operands must be fetched after this.
  Array writable(int operand);
  /// Whether the value has been computed, and is needed by nothing but `user`, which comes later in this
  /// block.
  bool isSpareFor(mlir::Value value, mlir::Operation* user) const;
  std::vector<Passed> passedOperands();
  /// The outermost loop around the op during which the value stays the same; null if there is none.
  mlir::Operation* loopInvariantTo(mlir::Value value) { return tensorspool::loopInvariantTo(value, op); }
  /// A slot that is empty when that loop starts, and keeps what it is given until the loop ends.
  Cell slotFor(mlir::Operation* loop);
  /// Such a slot for terms that are added by the time the loop ends, if the operand is a loop's running sum
  /// that nothing looks at before then, and whose terms may be added in any order.
  std::optional<Cell> backlogFor(mlir::OpOperand& sum);

private:
  struct Binding {
    Array array;
    int depth;
    int64_t serial;
  };
  /// Where the values that flow into a loop's step, or out of a branch, meet.
  struct Meeting {
    llvm::BasicBlock* block;
    /// Each value has phis or a slot.
    llvm::SmallVector<std::optional<llvm::SmallVector<Ir>>> phis;
    llvm::SmallVector<std::optional<Cell>> slots;
    /// In a GPU's kernel, these take the place of slots.
    std::vector<std::optional<Array>> homes;
    /// Where the homes' addresses are phis: how much of the frame's `teamMemory` is older than the step.
    std::optional<size_t> olderMemory;
  };

  struct InLanes {
    llvm::Function* function;
    Ir record, privateBytes;
  };

  void bind(mlir::Value value, Array array);
  void unbind(llvm::ArrayRef<mlir::Value> values);
  bool endsHere(mlir::Value value) const { return llvm::is_contained(lastUses_->endingAt(op), value); }
  /// Computes the views and recipes that read a slot which is about to change.
  void detachReaders(mlir::Value value);
  void storeInOrder(llvm::MutableArrayRef<mlir::Value> readers);
  void emitOp();
  /// Runs the recipes of a variable's update ahead of it. They may hold the old value, which would be copied.
  void computeUpdate();
  void callKernel();
  /// Emits all but the terminator, and then `end` with the terminator as the op.
  void emitBlock(mlir::Block& block, llvm::ArrayRef<mlir::Value> handed, llvm::function_ref<void()> end);

  // ControlFlow.cpp
  void emitLoop();
  void emitBranches();
  Ir selector(mlir::Value value);
  llvm::SetVector<mlir::Value> prepareCaptures();
  Meeting meetingFor(mlir::TypeRange types, llvm::function_ref<bool(size_t)> needsMemory = {});
  void flowInto(Meeting& meeting, mlir::ValueRange values, llvm::ArrayRef<mlir::Value> ending);
  void flowIntoSlots(Meeting& meeting, llvm::MutableArrayRef<Array> arrays);
  void arrive(Meeting& meeting, mlir::ValueRange values);

  // Region.cpp
  void emitRegion();
  void emitTile(Ir number, llvm::ArrayRef<Array> outputs);
  std::optional<InLanes> emitInLanes(llvm::ArrayRef<Array> outputs);

  // Kernels.cpp
  [[noreturn]] void refuseKernel(const char* reason);
  /// Whether the op may change the value where it lies. Smaller values that still read it are computed first.
  bool freeForUpdate(mlir::Value value);
  void flowIntoHomes(Meeting& meeting, mlir::ValueRange values, llvm::MutableArrayRef<Array> arrays);
  void letHomesRotate(Meeting& step);
  void rotateHomes(Meeting& step, llvm::MutableArrayRef<Array> arrays, llvm::ArrayRef<size_t> moving);

  // Buffers.cpp
  /// False unless the op is one of those that work on buffers.
  bool emitBufferOp();
  Array slotOf(const Array& buffer, mlir::Value index);
  void emitLoad();
  void emitClaim();
  void require(Ir condition);

  runtime::ProgramImage& image_;
  EmitOptions options_;
  llvm::DenseMap<mlir::Value, Binding> bindings_;
  const LastUses* lastUses_ = nullptr;
  int depth_ = 0;
  int64_t bindingCount_ = 0;
  llvm::DenseMap<mlir::Operation*, llvm::SmallVector<Cell>> loopSlots_;
  /// By the loop's result that they belong to.
  llvm::DenseMap<mlir::Value, Cell> backlogs_;
};

void addElementwiseForms(InlineForms& forms);
void addViewForms(InlineForms& forms);
void addAssemblyForms(InlineForms& forms);
void addIndexingForms(InlineForms& forms);
void addReductionForms(InlineForms& forms);
void addProductForms(InlineForms& forms);
void addSmallLinalgForms(InlineForms& forms);
void addListForms(InlineForms& forms);
void addRandomForms(InlineForms& forms);
void addStencilForms(InlineForms& forms);
void addMatrixForms(InlineForms& forms);
/// A GPU's kernel tries these where an op has no other form.
void addTeamForms(InlineForms& forms);

} // namespace tensorspool::native
