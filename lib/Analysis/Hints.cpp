#include "tensorspool/Analysis/Hints.h"

#include "Rules.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;
using runtime::Shape;

namespace {

constexpr llvm::StringLiteral kDoubted = "spool.doubted";

bool hasLastingEffect(Operation* op) {
  return is(op, Family::Callback) ||
         (effectOf(op) == Effect::ChangesState && !is(op, Op::Assert, Family::Array));
}

/// New code would start its sequence again, or make its table anew.
bool lastsBetweenCalls(Operation* op) {
  return effectOf(op) != Effect::None &&
         (intAttribute(op, "seed") != 0 || intAttribute(op, "seed2") != 0 || op->hasAttr("shared_name"));
}

bool isRankedByValues(Operation* op) {
  bool decodes =
      op->getNumOperands() == 1 && dtypeOf(op->getOperand(0)) == runtime::DType::String && runsOnHost(op);
  return decodes || is(op, Family::Callback, Op::DecodeImage, Op::Squeeze, Op::Reshape, Trait::TakesShape);
}

bool isSizedByValues(Operation* op) {
  if (runsOnHost(op)) // An iterator checks what its user declared.
    return !op->hasAttr("output_shapes");
  return is(op, Family::Sparse, Family::String, Family::Image, Family::Search, Op::Where, Op::ListDiff,
            Op::DynamicPartition, Op::SegmentMax, Op::SegmentMean, Op::SegmentMin, Op::SegmentProd,
            Op::SegmentSum, Op::SparseSegmentMean, Op::SparseSegmentSqrtN, Op::SparseSegmentSum);
}

} // namespace

void doubtHints(Operation* module, Doubted doubted) {
  if (doubted == Doubted::None)
    module->removeAttr(kDoubted);
  else
    module->setAttr(kDoubted, Builder(module).getI64IntegerAttr(static_cast<int>(doubted)));
}

DenseSet<Operation*> opsWithDoubtedHints(Operation* function) {
  auto doubted = static_cast<Doubted>(intAttribute(function->getParentOp(), kDoubted));
  DenseSet<Operation*> ops;
  if (doubted == Doubted::None)
    return ops;
  bool isLate = doubted == Doubted::All || anyOp(*function, lastsBetweenCalls);
  function->walk<WalkOrder::PreOrder>([&](Operation* op) {
    isLate = isLate || (isa<scf::WhileOp>(op) ? anyOp(*op, hasLastingEffect) : hasLastingEffect(op));
    if (isLate)
      ops.insert(op);
  });
  return ops;
}

Shape safeHint(OpResult result, ArrayRef<const Fact*> operands) {
  Operation* op = result.getOwner();
  bool hasRank = !isRankedByValues(op), hasDims = !isSizedByValues(op);
  for (auto [operand, fact] : llvm::zip(op->getOpOperands(), operands)) {
    if (isHandle(operand.get()))
      continue;
    Shape traced = shapeOf(operand.get());
    hasRank &= fact->shape.hasRank() && (!traced.hasRank() || traced.rank() == fact->shape.rank());
    hasDims &= fact->shape.isFull() && compatible(fact->shape, traced) &&
               (!isSizeOperand(operand) || fact->constant.hasValue());
  }
  return !hasRank ? Shape::unranked() : hasDims ? shapeOf(result) : unknownDims(shapeOf(result).rank());
}

} // namespace tensorspool
