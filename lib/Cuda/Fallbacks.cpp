#include "Fallbacks.h"

#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Cuda/CudaOps.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"
#include "tensorspool/Native/Emit.h"

namespace tensorspool::cuda {

using namespace mlir;

namespace {

bool isSureUnstack(Operation* op) { return is(op, Op::TensorListFromTensor) && native::alwaysUnstacks(op); }

Value lengthOf(OpBuilder& builder, Location location, Value tensor) {
  auto integer = [&](int64_t value) {
    return createConstant(builder, location,
                          runtime::Tensor::ofIntegers(runtime::DType::Int32, {}, Integers{value}));
  };
  if (int64_t length = shapeOf(tensor)[0]; length >= 0 && length <= INT32_MAX)
    return integer(length);
  Type word = builder.getI32Type();
  Value shape = createTf(builder, location, Op::Shape, RankedTensorType::get(shapeOf(tensor).rank(), word),
                         tensor, {{"out_type", TypeAttr::get(word)}})
                    ->getResult(0);
  return createTf(builder, location, Op::GatherV2, RankedTensorType::get({}, word),
                  {shape, integer(0), integer(0)}, {{"batch_dims", builder.getI64IntegerAttr(0)}})
      ->getResult(0);
}

} // namespace

Block* fallbackOf(Operation* op) {
  auto branch = dyn_cast_if_present<scf::IfOp>(op);
  Operation* truth = branch ? branch.getCondition().getDefiningOp() : nullptr;
  return truth && truth->getOperand(0).getDefiningOp<LaunchOp>() ? branch.elseBlock() : nullptr;
}

bool isInFallback(Operation* op) {
  return op->getParentOp() &&
         (op->getBlock() == fallbackOf(op->getParentOp()) || isInFallback(op->getParentOp()));
}

void markFallbacks(func::FuncOp function) {
  for (Operation* branch : opsWhere(function, fallbackOf)) {
    auto launch = branch->getOperand(0).getDefiningOp()->getOperand(0).getDefiningOp<LaunchOp>();
    OpBuilder builder = OpBuilder::atBlockTerminator(fallbackOf(branch));
    FellShortOp::create(builder, launch.getLoc(), launch.getTiles())
        ->setAttr(kSiteName, builder.getStringAttr("_FellShort"));
  }
}

void bypassLists(func::FuncOp function) {
  for (Operation* op : opsIn(function, Op::TensorListStack, Op::TensorListLength)) {
    Operation* list = uncast(op->getOperand(0)).getDefiningOp();
    if (!isSureUnstack(list) || !native::readsRows(op, list) || op->getParentOfType<spool::ParallelOp>())
      continue;
    OpBuilder builder(op);
    Value tensor = list->getOperand(0), result = op->getResult(0);
    Value same = is(op, Op::TensorListStack) ? tensor : lengthOf(builder, op->getLoc(), tensor);
    result.replaceAllUsesWith(spool::castTo(builder, same, result.getType()));
    op->erase();
  }
}

void sinkIntoFallbacks(func::FuncOp function, const DenseSet<Operation*>& repeated) {
  SmallVector<Operation*> ops = opsWhere(function, [](Operation* op) {
    return isa<spool::CastOp>(op) ||
           (!tfName(op).empty() && !is(op, Op::Const) && effectOf(op) == Effect::None);
  });
  for (Operation* op : llvm::reverse(ops)) {
    bool isSure =
        isa<spool::CastOp>(op) ? dtypeOf(op->getResult(0)) == runtime::DType::Variant : isSureUnstack(op);
    if (op->use_empty()) {
      if (isSure)
        op->erase();
      continue;
    }
    Block* fallback = fallbackOf(op->getBlock()->findAncestorOpInBlock(**op->user_begin()));
    if (fallback &&
        llvm::all_of(op->getUsers(),
                     [&](Operation* user) { return fallback->findAncestorOpInBlock(*user); }) &&
        (isSure || repeated.contains(op) || cannotFail(op)))
      op->moveBefore(fallback, fallback->begin());
  }
}

} // namespace tensorspool::cuda
