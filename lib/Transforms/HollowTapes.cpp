// Under a branch, TensorFlow puts each step's version of an array on a tape, only to ask for its length
// later. Each write must then copy the array, and n steps keep n * n elements. Here the tape gets a hollow
// list instead: the same length and declared shape, and no slot set.
//
// The zeros that a gradient makes in a loop are hollow too. Unset slots read as zeros there, since a gradient
// names the shape of each element that it reads.
#include "Patterns.h"
#include "SparseTerms.h"
#include "tensorspool/Analysis/Demands.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

bool holdsNumbers(Value list) {
  TensorType elements = elementsOf(list);
  return shapeOf(list).rank() == 0 && elements && !holdsObjects(tf::dtypeOf(elements));
}

/// Made as early as can be, so that the next update is the last use of the list.
Value hollowCopy(Value list, Operation* store) {
  TfBuilder builder(store);
  builder.setInsertionPointAfterValue(list);
  Value hollow = builder.make(Op::ZerosLike, DType::Variant, list, {{kHollow, builder.getUnitAttr()}});
  hollow.setType(list.getType());
  return hollow;
}

/// A tensor that is kept for its shape alone is then not needed, or only by a Shape.
void fillByShape(Operation* zerosLike) {
  Value model = zerosLike->getOperand(0);
  if (holdsObjects(dtypeOf(model)) || !loadedResult(model.getDefiningOp()))
    return;
  TfBuilder builder(zerosLike);
  runtime::Shape shape = shapeOf(model);
  Value dims = shape.isFull() ? builder.integers(Integers(shape.begin(), shape.end()), DType::Int64)
                              : builder.shape(model);
  zerosLike->getResult(0).replaceAllUsesWith(makeZeros(builder, dims, zerosLike->getResult(0).getType()));
  zerosLike->erase();
}

} // namespace

void hollowTapes(func::FuncOp function) {
  WithoutCasts plain(function);
  Demands demands(function);
  DenseMap<Value, Value> hollowed;
  function.walk([&](Operation* op) {
    if (!op->getParentOfType<scf::WhileOp>())
      return;
    if (is(op, Op::ZerosLike)) {
      if (dtypeOf(op->getOperand(0)) == DType::Variant)
        op->setAttr(kHollow, UnitAttr::get(op->getContext()));
      return fillByShape(op);
    }
    OpOperand* stored = storedOperand(op);
    if (!stored || !holdsNumbers(stored->get()) || demands[op->getResult(0)] >> 1 != 0)
      return;
    Value& hollow = hollowed[stored->get()];
    if (!hollow)
      hollow = hollowCopy(stored->get(), op);
    stored->set(hollow);
  });
}

} // namespace tensorspool
