#include "Handles.h"

namespace tensorspool {

using namespace mlir;
using runtime::Shape;

namespace {

Shape withFirstUnknown(Shape shape) {
  if (shape.rank() > 0)
    shape[0] = -1;
  return shape;
}

Fact writtenFact(Operation* op, const Fact& value) {
  if (is(op, Op::TensorArrayScatterV3))
    return value.shape.rank() > 0 ? Fact::ofShape(value.shape.from(1)) : Fact::unknown();
  if (is(op, Op::TensorArraySplitV3))
    return Fact::ofShape(withFirstUnknown(value.shape));
  // A loop's gradient gets shapes from a stack. An array's items may be summed or zeroed, so only shapes
  // stay.
  return !is(op, Op::StackPushV2) ? Fact::ofShape(value.shape) : value.isShape ? value : value.shapeOnly();
}

Fact readFact(const Inference& at, const Fact& item) {
  if (is(at.op, Op::TensorArrayGatherV3))
    return Fact::ofShape(joined({elementCount(at.shape(1))}, item.shape));
  if (!is(at.op, Op::TensorArrayConcatV3))
    return item;
  Shape row = shapeAttribute(at.op, "element_shape_except0");
  return Fact::ofShape(row.isFull() ? joined({-1}, row) : withFirstUnknown(item.shape));
}

} // namespace

Handles::Handles(func::FuncOp function) {
  for (Operation* creator : opsIn(function, Op::TensorArrayV3, Op::StackV2))
    add(creator);
}

void Handles::add(Operation* creator) {
  // An unset slot reads as zeros, once the array and its gathers have declared a whole shape.
  std::optional<Shape> declared = shapeAttribute(creator, "element_shape");
  Held held;
  SmallVector<Operation*> ops{creator};
  for (SmallVector<Value> handles{creator->getResult(0)}; !handles.empty();) {
    for (OpOperand& use : handles.pop_back_val().getUses()) {
      Operation* user = ops.emplace_back(use.getOwner());
      Value item = accessedValue(user);
      if (use.getOperandNumber() != 0 || (item && dtypeOf(item) != itemDType(creator)))
        return;
      if (is(user, Trait::ReadsSlots, Op::TensorArraySizeV3))
        held.readers.push_back(user);
      else if (is(user, Op::TensorArrayGradV3)) // Its items are shaped as the array's, so it shares the fact.
        handles.push_back(user->getResult(0));
      else if (!item && !is(user, Op::StackCloseV2, Op::TensorArrayCloseV3))
        return;
      if (declared && is(user, Op::TensorArrayGatherV3))
        declared = merge(*declared, shapeAttribute(user, "element_shape"));
    }
  }
  if (!declared || declared->isFull())
    held.item = Fact::ofShape(declared.value_or(Shape::unranked()));
  handles_.push_back(std::move(held));
  for (Operation* op : ops)
    heldBy_[op] = &handles_.back();
}

ArrayRef<Operation*> Handles::visit(Inference& at) {
  Held* held = heldBy_.lookup(at.op);
  if (!held)
    return {};
  Operation* op = at.op;
  if (is(op, Trait::ReadsSlots)) {
    at.out[0] = held->item.reached ? readFact(at, held->item) : Fact();
    return {};
  }
  if (is(op, Op::TensorArraySizeV3)) {
    if (held->length >= 0 && producer(at.op->getOperand(0), Op::TensorArrayV3))
      at.out[0] =
          Fact::ofConstant(runtime::Tensor::ofIntegers(runtime::DType::Int32, {}, {&held->length, 1}));
    return {};
  }

  Fact item = held->item;
  int64_t length = held->length;
  if (Value written = accessedValue(op)) {
    item = item.join(writtenFact(op, at.in(llvm::find(op->getOperands(), written) - op->operand_begin())));
    at.out[0] = Fact::ofShape(is(op, Op::StackPushV2) ? at.shape(1) : Shape());
  } else if (is(op, Op::TensorArrayV3, Op::TensorArrayGradV3)) {
    at.out[1] = Fact::ofShape({});
    if (is(op, Op::TensorArrayV3) && !boolAttribute(at.op, "dynamic_size"))
      length = at.integer(0).value_or(-1);
  }
  if (item == held->item && length == held->length)
    return {};
  held->item = std::move(item);
  held->length = length;
  return held->readers;
}

} // namespace tensorspool
