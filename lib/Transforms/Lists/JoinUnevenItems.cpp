// A loop writes an item of any length at each step, and the items are joined afterwards. That takes memory
// for each item, and a copy. Here each step appends its rows to one dense list, and notes how many they are.
#include "Patterns.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

/// What an `element_shape` operand says; nothing unless it is a valid constant.
std::optional<Shape> elementShapeIn(Value operand) {
  std::optional<Integers> dims = constantIntegers(operand);
  if (dims == Integers{-1} && shapeOf(operand).rank() == 0)
    return Shape::unranked();
  if (!dims || shapeOf(operand).rank() != 1 || dims->size() > runtime::kMaxRank ||
      llvm::any_of(*dims, [](int64_t dim) { return dim < -1; }))
    return std::nullopt;
  return Shape(*dims);
}

/// Whether the op cannot fail on a list that was reserved so, and is full of items of this shape.
bool joinsAnyItems(Operation* join, spool::ListReserveOp reserve, const Shape& item) {
  std::optional<Shape> declared = elementShapeIn(reserve.getShape());
  if (!declared || merge(*declared, item) != item)
    return false;
  if (is(join, Op::RaggedFromList))
    return true;
  std::optional<Shape> asked = elementShapeIn(join->getOperand(1));
  if (!asked || merge(*asked, item) != item || !join->getResult(1).use_empty())
    return false;
  // With no item, only these shapes can tell what a row is like.
  std::optional<Integers> count = constantIntegers(reserve.getLength());
  return (count && count->size() == 1 && count->front() > 0) || merge(*declared, *asked) == item;
}

/// Makes the variable a list of the items' lengths, and returns the row splits that they add up to.
Value collectSplits(scf::WhileOp loop, unsigned variable, spool::ListSetOp write, Operation* join) {
  DType dtype = dtypeOf(join->getResult(0));
  auto reserve = loop.getInits()[variable].getDefiningOp<spool::ListReserveOp>();
  TfBuilder builder(loop);
  NamedAttribute type = builder.typeOf("element_dtype", dtype);
  Value scalar = builder.integers({}), zero = builder.integer(0);
  loop->setOperand(variable,
                   builder.make(Op::TensorListReserve, DType::Variant, {scalar, reserve.getLength()}, type));
  forgetItems(loop.getInits()[variable]);
  builder.setInsertionPoint(write);
  write.getItemMutable().set(builder.at(builder.shape(write.getItem(), dtype), zero));
  write->setAttr(type.getName(), type.getValue());
  builder.setInsertionPoint(join);
  Value lengths = builder.make(
      Op::ConcatV2, dtype,
      {builder.integers({0}, dtype), builder.stack(loop.getResult(variable), scalar, dtype), zero});
  return builder.make(Op::Cumsum, dtype, {lengths, zero},
                      {{"exclusive", builder.getBoolAttr(false)}, {"reverse", builder.getBoolAttr(false)}});
}

void appendInstead(Operation* join) {
  auto filled = dyn_cast<OpResult>(join->getOperand(0));
  auto loop = filled ? dyn_cast<scf::WhileOp>(filled.getOwner()) : nullptr;
  if (!loop || !filled.hasOneUse() || roleOf(loop, filled.getResultNumber()) != Role::OwnSlot)
    return;
  bool isRagged = is(join, Op::RaggedFromList);
  unsigned variable = filled.getResultNumber();
  auto reserve = loop.getInits()[variable].getDefiningOp<spool::ListReserveOp>();
  auto write = cast<spool::ListSetOp>(onlyUpdate(loop, variable));
  Value item = write.getItem(), values = join->getResult(isRagged);
  Shape shape = shapeOf(item);
  DType dtype = dtypeOf(item);
  if (shape.rank() < 1 || shape[0] >= 0 || !shape.from(1).isFull() || dtypeOf(values) != dtype ||
      !joinsAnyItems(join, reserve, shape))
    return;

  TfBuilder builder(loop);
  NamedAttribute type = builder.typeOf("element_dtype", dtype);
  Value row = builder.integers(Integers(shape.begin() + 1, shape.end()));
  // A negative count must still fail, so the new list depends on the old one's length.
  Value limit = builder.make(
      Op::Minimum, DType::Int32,
      {builder.make(Op::TensorListLength, DType::Int32, reserve.getList()), builder.integer(-1)});
  Value empty = builder.make(Op::EmptyTensorList, DType::Variant, {row, limit}, type);
  loop = spool::withVariable(loop, empty.getType());
  loop.getInitsMutable().append(empty);
  builder.setInsertionPoint(write);
  Value rows =
      builder.make(Op::TensorListAppendRows, DType::Variant, {loop.getAfterArguments().back(), item}, type);
  loop.getYieldOp().getResultsMutable().append(rows);
  if (isRagged)
    join->getResult(0).replaceAllUsesWith(collectSplits(loop, variable, write, join));
  builder.setInsertionPoint(join);
  values.replaceAllUsesWith(builder.stack(loop.getResults().back(), row, dtype));
  join->erase();
}

} // namespace

void joinUnevenItems(func::FuncOp function) {
  WithoutCasts plain(function);
  llvm::for_each(opsIn(function, Op::RaggedFromList, Op::TensorListConcatV2), appendInstead);
}

} // namespace tensorspool
