// A loop that writes the slots of a new array one after another, upwards or downwards, leaves no gap to
// clear. And the slot that it is about to write holds zeros, which is what a gradient's array adds to.
#include "Regions.h"
#include "tensorspool/Analysis/Loops.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// What each step adds to an index that is in range. Nothing where that is unknown.
std::optional<int64_t> strideOfIndex(scf::WhileOp loop, Value index) {
  auto isFixed = [&](Value value) { return loop.isDefinedOutsideOfLoop(value) || constantOf(value); };
  if (isFixed(index))
    return 0;
  if (int64_t stride = strideOf(loop, index))
    return stride;
  Operation* op = index.getDefiningOp();
  if (is(op, Op::SelectV2) && constantIntegers(op->getOperand(2)) == Integers{-1})
    return strideOfIndex(loop, op->getOperand(1));
  if (!is(op, Op::AddV2, Op::Sub))
    return std::nullopt;
  // One side only is followed, so a long formula costs no more than its length.
  bool isLeftFixed = isFixed(op->getOperand(0));
  if (!isLeftFixed && !isFixed(op->getOperand(1)))
    return std::nullopt;
  std::optional<int64_t> stride = strideOfIndex(loop, op->getOperand(isLeftFixed));
  return stride && isLeftFixed && is(op, Op::Sub) ? -*stride : stride;
}

void simplify(spool::ClaimOp claim) {
  auto loop = dyn_cast<scf::WhileOp>(claim->getParentOp());
  auto interval = dyn_cast<BlockArgument>(claim.getInterval());
  if (!loop || !claim.getIndex() || !interval || interval.getOwner() != loop.getAfterBody() ||
      loop.getYieldOp().getOperand(interval.getArgNumber()) != claim.getWider())
    return;
  std::optional<Integers> first = constantIntegers(loop.getInits()[interval.getArgNumber()]);
  if (first != spool::kEmptyInterval || std::abs(strideOfIndex(loop, claim.getIndex()).value_or(0)) != 1)
    return;
  claim.setAdjacent(true);
  for (Operation* user : llvm::to_vector(interval.getUsers()))
    if (auto load = dyn_cast<spool::LoadOp>(user);
        load && load.getIndex() == claim.getIndex() && shapeOf(load).isFull()) {
      // The store before the claim still checks the index.
      OpBuilder builder(load);
      load.replaceAllUsesWith(
          createConstant(builder, load.getLoc(), runtime::Tensor::zeros(dtypeOf(load), shapeOf(load))));
      load.erase();
    }
}

} // namespace

void simplifySweeps(Operation* region) {
  SmallVector<spool::ClaimOp> claims;
  region->walk([&](spool::ClaimOp claim) { claims.push_back(claim); });
  llvm::for_each(claims, simplify);
}

} // namespace tensorspool
