// Under a branch, TensorFlow puts each step's version of an array on a tape, only to ask for its length
// later. Each write must then copy the array, and n steps keep n * n elements. Here the tape gets a hollow
// list instead: the same length and declared shape, and no slot set.
//
// The zeros that a gradient makes in a loop are hollow too. Unset slots read as zeros there, since a gradient
// names the shape of each element that it reads.
#include "Patterns.h"
#include "SparseTerms.h"
#include "tensorspool/Analysis/Demands.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"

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

/// Whether it is a loop's push of a large item that cannot fail, on a list of that loop's own.
bool isPlain(spool::ListPushOp push) {
  constexpr int64_t kLargeItem = 1024;
  auto loop = dyn_cast<scf::WhileOp>(push->getParentOp());
  auto list = dyn_cast<BlockArgument>(Value(push.getList()));
  if (!loop || !list || list.getOwner() != loop.getAfterBody() ||
      onlyUpdate(loop, list.getArgNumber()) != push)
    return false;
  auto empty = loop.getInits()[list.getArgNumber()].getDefiningOp<spool::ListEmptyOp>();
  runtime::Shape item = shapeOf(push.getItem());
  return empty && item.isFull() && item.size() >= kLargeItem && holdsNumbers(push.getNext()) &&
         constantIntegers(empty.getShape()) == Integers(item.begin(), item.end()) &&
         constantIntegers(empty.getLimit()) == Integers{-1};
}

/// For a tape whose items nothing reads.
void countInstead(spool::ListPushOp push) {
  TfBuilder builder(push);
  Value length = builder.make(Op::TensorListLength, DType::Int32, push.getList());
  length = builder.make(Op::AddV2, DType::Int32, {length, builder.integer(1)});
  push->replaceAllUsesWith(builder.inPlaceOf(push, Op::TensorListResize, {push.getList(), length}));
  push.erase();
}

} // namespace

void hollowTapes(func::FuncOp function) {
  WithoutCasts plain(function);
  Demands demands(function);
  DenseMap<Value, Value> hollowed;
  SmallVector<spool::ListPushOp> unread;
  function.walk([&](Operation* op) {
    if (!op->getParentOfType<scf::WhileOp>())
      return;
    if (is(op, Op::ZerosLike)) {
      if (dtypeOf(op->getOperand(0)) == DType::Variant)
        op->setAttr(kHollow, UnitAttr::get(op->getContext()));
      return fillByShape(op);
    }
    if (auto push = dyn_cast<spool::ListPushOp>(op); push && isPlain(push) && demands[push.getNext()] == 0)
      return unread.push_back(push);
    OpOperand* stored = storedOperand(op);
    if (!stored || !holdsNumbers(stored->get()) || demands[op->getResult(0)] >> 1 != 0)
      return;
    Value& hollow = hollowed[stored->get()];
    if (!hollow)
      hollow = hollowCopy(stored->get(), op);
    stored->set(hollow);
  });
  llvm::for_each(unread, countInstead);
}

} // namespace tensorspool
