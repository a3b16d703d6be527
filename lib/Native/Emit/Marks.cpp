#include "tensorspool/Native/Marks.h"

#include "Code.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

namespace tensorspool::native {

namespace {

/// Null stands for the function itself.
llvm::CallInst* mark(Code& code, mlir::Operation* op) {
  if (!op)
    return code.callRuntime("mark", llvm::Constant::getNullValue(code.getPtrTy()));
  runtime::Origin origin = tf::originOf(op->getLoc());
  std::string name = tfName(op).empty() ? "While" : tfName(op).str();
  return code.callRuntime("mark",
                          code.CreateGlobalString(name + '\0' + origin.node + '\0' + origin.function));
}

/// A mark takes longer than an op on values in registers does. Such ops count towards their loop.
bool isWorthTiming(Code& code, mlir::Operation* op) {
  auto isLarge = [&](mlir::Value value) {
    return !holdsObjects(dtypeOf(value)) && !code.fitsRegisters(dtypeOf(value), shapeOf(value));
  };
  if (tfName(op).empty())
    return mlir::isa<mlir::scf::WhileOp, spool::ParallelOp>(op);
  return llvm::any_of(op->getResults(), isLarge) || llvm::any_of(op->getOperands(), isLarge);
}

} // namespace

void emitBetweenMarks(Code& code, mlir::Operation* op, llvm::function_ref<void()> emit) {
  auto module = op->getParentOfType<mlir::ModuleOp>();
  if (code.isScalar || !module || !module->hasAttr(kMarked) || !isWorthTiming(code, op))
    return emit();
  llvm::CallInst* start = mark(code, op);
  emit();
  // An op that fuses leaves its work to a later one.
  if (start->getParent() == code.GetInsertBlock() &&
      std::none_of(std::next(start->getIterator()), start->getParent()->end(), llvm::IsaPred<llvm::CallInst>))
    start->eraseFromParent();
  else
    mark(code, op->getParentOfType<mlir::scf::WhileOp>());
}

} // namespace tensorspool::native
