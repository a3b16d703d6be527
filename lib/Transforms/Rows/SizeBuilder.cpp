#include "SizeBuilder.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

RankedTensorType SizeBuilder::typeOf(DType dtype, const Shape& shape) {
  return cast<RankedTensorType>(tf::tensorType(shape, tf::elementType(getContext(), dtype)));
}

Value SizeBuilder::exact(Op kind, DType dtype, const Shape& shape, ValueRange operands,
                         ArrayRef<NamedAttribute> attributes, int typed) {
  Value result = make(kind, dtype, operands, attributes, typed);
  result.setType(typeOf(dtype, shape));
  if (shape.rank() > 1 || elementCount(shape) > runtime::kMaxRank || !llvm::all_of(operands, constantOf))
    return result;
  auto constants =
      llvm::map_to_vector<2>(operands, [](Value operand) { return tf::toTensor(constantOf(operand)); });
  auto folded = runKernel(result.getDefiningOp(), constants);
  if (!folded)
    return result;
  result.getDefiningOp()->erase();
  return createConstant(*this, location, folded->front());
}

Value SizeBuilder::truth(bool value) { return as(DType::Bool, size(value)); }

std::optional<int64_t> SizeBuilder::known(Value scalar) {
  DenseElementsAttr constant = constantOf(scalar);
  if (!constant || constant.size() != 1)
    return std::nullopt;
  APInt value = *constant.getValues<APInt>().begin();
  return dtypeOf(scalar) == DType::Bool ? value.getBoolValue() : value.getSExtValue();
}

Value SizeBuilder::as(DType dtype, Value value) {
  if (dtypeOf(value) == dtype)
    return value;
  return exact(Op::Cast, dtype, shapeOf(value), value,
               {typeOf("SrcT", dtypeOf(value)), typeOf("DstT", dtype)});
}

Value SizeBuilder::divideUp(Value a, int64_t b) {
  return b == 1 ? a : binary(Op::FloorDiv, add(size(b - 1), a), size(b));
}

Value SizeBuilder::compare(Op op, Value a, Value b) {
  return a == b && op == Op::Equal ? truth(true) : exact(op, DType::Bool, shapeOf(a), {a, b});
}

Value SizeBuilder::logic(Op op, Value a, Value b) {
  if (known(b))
    std::swap(a, b);
  if (std::optional<int64_t> settled = known(a))
    return (*settled != 0) == (op == Op::LogicalAnd) ? b : a;
  return binary(op, a, b);
}

Value SizeBuilder::entry(Value vector, int64_t position) {
  if (Operation* packed = producer(vector, Op::Pack))
    return packed->getOperand(position);
  return exact(Op::GatherV2, dtypeOf(vector), {}, {vector, integer(position), integer(0)},
               {NamedAttribute("batch_dims", getI64IntegerAttr(0))});
}

Value SizeBuilder::vector(ArrayRef<Value> entries, DType dtype) {
  if (entries.empty())
    return integers({}, dtype);
  return exact(Op::Pack, dtype, {std::ssize(entries)},
               llvm::map_to_vector(entries, [&](Value each) { return as(dtype, each); }),
               {NamedAttribute("axis", getI64IntegerAttr(0))});
}

Value SizeBuilder::dim(Value tensor, int axis) {
  Shape shape = shapeOf(tensor);
  if (shape[axis] >= 0)
    return size(shape[axis]);
  return entry(exact(Op::Shape, DType::Int64, {shape.rank()}, tensor, typeOf("out_type", DType::Int64)),
               axis);
}

Shape SizeBuilder::knownShape(ArrayRef<Value> dims) {
  Shape shape;
  for (Value dim : dims)
    shape.append(known(dim) ? std::max<int64_t>(*known(dim), 0) : -1);
  return shape;
}

Value SizeBuilder::reduced(Op reduction, Value input, int leadingAxes) {
  return exact(reduction, dtypeOf(input), shapeOf(input).from(leadingAxes),
               {input, integers(llvm::to_vector<4>(llvm::seq<int64_t>(leadingAxes)))},
               {NamedAttribute("keep_dims", getBoolAttr(false))});
}

Value SizeBuilder::skipped(Value counter, Value blocks) {
  blocks = as(DType::UInt64, blocks);
  Value low = binary(Op::AddV2, entry(counter, 0), blocks);
  Value carry = as(DType::UInt64, compare(Op::Less, low, blocks));
  return vector({low, binary(Op::AddV2, entry(counter, 1), carry)}, DType::UInt64);
}

Value SizeBuilder::buffer(DType dtype, ArrayRef<Value> dims) {
  return spool::BufferOp::create(*this, location, typeOf(dtype, knownShape(dims)),
                                 llvm::filter_to_vector(dims, [](Value dim) { return !known(dim); }));
}

Value SizeBuilder::cut(Value whole, int axis, Value first, Value count) {
  Shape shape = shapeOf(whole);
  shape[axis] = known(count).value_or(-1);
  return spool::CutOp::create(*this, location, typeOf(dtypeOf(whole), shape), whole, first, count, axis);
}

} // namespace tensorspool
