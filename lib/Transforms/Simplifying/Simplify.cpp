#include "Gradients/SparseTerms.h"
#include "Patterns.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"

#include <llvm/ADT/ScopedHashTable.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// MLIR's own CSE passes over ops whose dialect does not declare their effects.
struct SameComputation : llvm::DenseMapInfo<Operation*> {
  static unsigned getHashValue(const Operation* op) {
    return OperationEquivalence::computeHash(
        const_cast<Operation*>(op), OperationEquivalence::directHashValue,
        OperationEquivalence::ignoreHashValue, OperationEquivalence::IgnoreLocations);
  }
  static bool isEqual(const Operation* a, const Operation* b) {
    if (a == b || llvm::is_contained({a, b}, getEmptyKey()) || llvm::is_contained({a, b}, getTombstoneKey()))
      return a == b;
    return OperationEquivalence::isEquivalentTo(const_cast<Operation*>(a), const_cast<Operation*>(b),
                                                OperationEquivalence::IgnoreLocations);
  }
};
using Known = llvm::ScopedHashTable<Operation*, Operation*, SameComputation>;

void forwardInvariants(scf::WhileOp loop) {
  for (auto [index, initial] : llvm::enumerate(loop.getInits())) {
    if (!isInvariant(loop, index))
      continue;
    loop.getBeforeArguments()[index].replaceAllUsesExcept(initial, loop.getConditionOp());
    loop.getAfterArguments()[index].replaceAllUsesWith(initial);
    loop.getResult(index).replaceAllUsesWith(initial);
  }
}

void forwardCommonResults(Operation* branches) {
  for (OpResult result : branches->getResults()) {
    auto yielded = carriedInto(branches, result.getResultNumber());
    // A `Case` may have just one branch, which then agrees with itself on values of its own.
    if (llvm::all_equal(yielded) && yielded.front().getParentRegion()->getParentOp() != branches)
      result.replaceAllUsesWith(yielded.front());
  }
}

/// The operand that an op returns unchanged, if there is one.
Value unchangedOperand(Operation* op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 ||
      op->getOperand(0).getType() != op->getResult(0).getType())
    return {};
  Value input = op->getOperand(0);
  auto ofSameShape = [&] {
    std::optional<Integers> shape = constantIntegers(op->getOperands().back());
    return shape && shapeOf(input).isFull() && llvm::equal(*shape, shapeOf(input));
  };
  auto overNoAxes = [&] { return shapeOf(op->getOperands().back()) == runtime::Shape{0}; };
  if ((is(op, Op::AddN) && op->getNumOperands() == 1) || is(op, Op::Cast) ||
      (is(op, Op::Reshape, Op::BroadcastTo) && ofSameShape()) ||
      (is(op, Trait::Reduces) && !is(op, Op::ArgMax, Op::ArgMin) && overNoAxes()) ||
      (is(op, Op::Conj) && !isComplex(dtypeOf(input))))
    return input;
  return {};
}

/// TensorFlow 1 has no op that unstacks a tensor, and scatters its rows to a range.
void unstackIfWhole(spool::ListScatterOp scatter) {
  Value rows = scatter.getRows(), indices = scatter.getIndices(), length = scatter.getLength();
  Operation* range = producer(indices, Op::Range);
  if (!namesEveryRow({rows, indices}) ||
      !((range && range->getOperand(1) == length) ||
        (shapeOf(length).rank() == 0 && shapeOf(rows).rank() > 0 && shapeOf(rows)[0] >= 0 &&
         constantIntegers(length) == Integers{shapeOf(rows)[0]})))
    return;
  scatter->replaceAllUsesWith(TfBuilder(scatter).inPlaceOf(scatter, Op::TensorListFromTensor,
                                                           {rows, scatter.getShape()}, scatter->getAttrs()));
  scatter->erase();
}

void foldIfKnown(spool::ListLengthOp length) {
  auto unstack = length.getList().getDefiningOp<spool::ListUnstackOp>();
  runtime::Shape rows = unstack ? shapeOf(unstack->getOperand(0)) : runtime::Shape();
  if (rows.rank() > 0 && rows[0] >= 0 && rows[0] <= INT32_MAX && admitsRows(unstack->getOperand(1), rows))
    length.replaceAllUsesWith(TfBuilder(length).integer(rows[0]));
}

/// Two arrays that start alike would share storage until the first write, which would copy it.
bool isMergeable(Operation* op) {
  return effectOf(op) == Effect::None && op->getNumResults() > 0 &&
         llvm::none_of(op->getResults(),
                       [](Value result) { return dtypeOf(result) == runtime::DType::Variant; });
}

void merge(Block& block, Known& known) {
  Known::ScopeTy scope(known);
  for (Operation& op : llvm::make_early_inc_range(block.without_terminator())) {
    if (op.getNumRegions() > 0) {
      for (Region& region : op.getRegions())
        merge(region.front(), known);
    } else if (Value same = unchangedOperand(&op)) {
      op.getResult(0).replaceAllUsesWith(same);
      op.erase();
    } else if (!isMergeable(&op)) {
      continue;
    } else if (Operation* earlier = known.lookup(&op)) {
      op.replaceAllUsesWith(earlier);
      op.erase();
    } else {
      known.insert(&op, &op);
    }
  }
}

} // namespace

void simplify(func::FuncOp function) {
  WithoutCasts plain(function);
  function.getBody().walk([](Operation* op) {
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      forwardInvariants(loop);
    else if (op->getNumRegions() > 0)
      forwardCommonResults(op);
    else if (auto scatter = dyn_cast<spool::ListScatterOp>(op))
      unstackIfWhole(scatter);
    else if (auto length = dyn_cast<spool::ListLengthOp>(op))
      foldIfKnown(length);
  });
  Known known;
  merge(function.front(), known);
}

} // namespace tensorspool
