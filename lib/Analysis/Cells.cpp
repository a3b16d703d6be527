#include "Cells.h"

namespace tensorspool {

using namespace mlir;
using runtime::Shape;

namespace {

bool isReader(StringRef name) {
  return llvm::is_contained({"StackPopV2", "TensorArrayReadV3", "TensorArrayGatherV3", "TensorArrayConcatV3"},
                            name);
}

/// The position of the operand that an op stores; 0 for an op that stores nothing.
unsigned storedOperand(StringRef name) {
  if (name == "StackPushV2" || name == "TensorArraySplitV3")
    return 1;
  return name == "TensorArrayWriteV3" || name == "TensorArrayScatterV3" ? 2 : 0;
}

Shape withFirstUnknown(Shape shape) {
  if (shape.rank() > 0)
    shape[0] = -1;
  return shape;
}

Fact writtenFact(StringRef name, const Fact& value) {
  if (name == "TensorArrayScatterV3")
    return value.shape.rank() > 0 ? Fact::ofShape(value.shape.from(1)) : Fact::unknown();
  if (name == "TensorArraySplitV3")
    return Fact::ofShape(withFirstUnknown(value.shape));
  // A loop's gradient gets shapes from a stack. An array's items may be summed or zeroed, so only shapes
  // stay.
  return name != "StackPushV2" ? Fact::ofShape(value.shape) : value.isShape ? value : value.shapeOnly();
}

Fact readFact(const Inference& at, const Fact& item) {
  if (tfName(at.op) == "TensorArrayGatherV3")
    return Fact::ofShape(joined({elementCount(at.shape(1))}, item.shape));
  if (tfName(at.op) != "TensorArrayConcatV3")
    return item;
  Shape row = tf::siteOf(at.op).attributes.getOr("element_shape_except0", Shape::unranked());
  return Fact::ofShape(row.isFull() ? joined({-1}, row) : withFirstUnknown(item.shape));
}

} // namespace

Cells::Cells(func::FuncOp function) {
  function.walk([&](Operation* op) {
    if (tfName(op) == "TensorArrayV3" || tfName(op) == "StackV2")
      add(op);
  });
}

void Cells::add(Operation* creator) {
  auto declaredBy = [](Operation* op) {
    return tf::siteOf(op).attributes.getOr("element_shape", Shape::unranked());
  };
  auto dtype = creator->getAttrOfType<TypeAttr>(tfName(creator) == "StackV2" ? "elem_type" : "dtype");
  // An unset slot reads as zeros, once the array and its gathers have declared a whole shape.
  std::optional<Shape> declared = declaredBy(creator);
  Cell cell;
  SmallVector<Operation*> ops{creator};
  for (SmallVector<Value> handles{creator->getResult(0)}; !handles.empty();) {
    for (OpOperand& use : handles.pop_back_val().getUses()) {
      Operation* user = ops.emplace_back(use.getOwner());
      StringRef name = tfName(user);
      Value item = isReader(name)        ? user->getResult(0)
                   : storedOperand(name) ? user->getOperand(storedOperand(name))
                                         : Value();
      if (!dtype || use.getOperandNumber() != 0 || (item && dtypeOf(item) != tf::dtypeOf(dtype.getValue())))
        return;
      if (isReader(name) || name == "TensorArraySizeV3")
        cell.readers.push_back(user);
      else if (name == "TensorArrayGradV3") // Its items are shaped as the array's, so it shares the cell.
        handles.push_back(user->getResult(0));
      else if (!item && !llvm::is_contained({"StackCloseV2", "TensorArrayCloseV3"}, name))
        return;
      if (declared && name == "TensorArrayGatherV3")
        declared = merge(*declared, declaredBy(user));
    }
  }
  if (!declared || declared->isFull())
    cell.item = Fact::ofShape(declared.value_or(Shape::unranked()));
  cells_.push_back(std::move(cell));
  for (Operation* op : ops)
    cellOf_[op] = &cells_.back();
}

ArrayRef<Operation*> Cells::visit(Inference& at) {
  Cell* cell = cellOf_.lookup(at.op);
  if (!cell)
    return {};
  StringRef name = tfName(at.op);
  if (isReader(name)) {
    at.out[0] = cell->item.reached ? readFact(at, cell->item) : Fact();
    return {};
  }
  if (name == "TensorArraySizeV3") {
    if (cell->length >= 0 && producer(at.op->getOperand(0), "TensorArrayV3"))
      at.out[0] =
          Fact::ofConstant(runtime::Tensor::ofIntegers(runtime::DType::Int32, {}, {&cell->length, 1}));
    return {};
  }

  Fact item = cell->item;
  int64_t length = cell->length;
  if (storedOperand(name)) {
    item = item.join(writtenFact(name, at.in(storedOperand(name))));
    at.out[0] = Fact::ofShape(name == "StackPushV2" ? at.shape(1) : Shape());
  } else if (name == "TensorArrayV3" || name == "TensorArrayGradV3") {
    at.out[1] = Fact::ofShape({});
    if (name == "TensorArrayV3" && !boolAttribute(at.op, "dynamic_size"))
      length = at.integer(0).value_or(-1);
  }
  if (item == cell->item && length == cell->length)
    return {};
  cell->item = std::move(item);
  cell->length = length;
  return cell->readers;
}

} // namespace tensorspool
