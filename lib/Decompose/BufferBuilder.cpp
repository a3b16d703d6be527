#include "tensorspool/Decompose/BufferBuilder.h"
#include "tensorspool/Dialect/TF/Traits.h"

#include "tensorspool/Dialect/TF/TFDialect.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace tensorspool::decompose {
namespace {

/// A longer scatter is one op, where TensorFlow's pass gives an update for each row.
constexpr int64_t kMostUnrolledRows = 256;
/// A splat can describe more elements than memory holds.
constexpr int64_t kLongestConstant = 1 << 24;

/// The first of constant indices that count up by one and lie inside the buffer.
std::optional<int64_t> startOfRun(Value buffer, Value indices) {
  auto numbers = constantIntegers(indices);
  if (!numbers || numbers->empty() || numbers->front() < 0 || numbers->back() >= typeOf(buffer).getDimSize(0))
    return std::nullopt;
  for (size_t index = 1; index < numbers->size(); ++index)
    if ((*numbers)[index] != (*numbers)[index - 1] + 1)
      return std::nullopt;
  return numbers->front();
}

int64_t countOf(Value indices) {
  return typeOf(indices).hasStaticShape() ? typeOf(indices).getNumElements() : ShapedType::kDynamic;
}

SmallVector<int64_t> startOfRow(Value buffer, int64_t row) {
  SmallVector<int64_t> start(typeOf(buffer).getRank());
  start[0] = row;
  return start;
}

} // namespace

std::optional<SmallVector<int64_t>> constantIntegers(Value value) {
  DenseIntElementsAttr elements;
  if (Operation* op = value.getDefiningOp(); is(op, Op::Const))
    elements = op->getAttrOfType<DenseIntElementsAttr>("value");
  else
    matchPattern(value, m_Constant(&elements));
  if (!elements || elements.size() > kLongestConstant ||
      !(elements.getElementType().isInteger(32) || elements.getElementType().isInteger(64)))
    return std::nullopt;
  return llvm::map_to_vector(elements, std::mem_fn(&APInt::getSExtValue));
}

std::optional<int64_t> constantInteger(Value value) {
  auto numbers = constantIntegers(value);
  return numbers && numbers->size() == 1 ? std::optional(numbers->front()) : std::nullopt;
}

RankedTensorType withRows(TensorType buffer, int64_t rows) { return bufferOf(elementOf(buffer), rows); }

RankedTensorType elementOf(TensorType buffer) {
  return RankedTensorType::get(buffer.getShape().drop_front(), buffer.getElementType());
}

RankedTensorType bufferOf(TensorType element, int64_t capacity) {
  SmallVector<int64_t> shape{capacity};
  llvm::append_range(shape, element.getShape());
  return RankedTensorType::get(shape, element.getElementType());
}

Operation* BufferBuilder::op(StringRef name, TypeRange results, ValueRange operands,
                             ArrayRef<NamedAttribute> attributes) {
  return OpBuilder::create(getLoc(), getStringAttr("tf." + name), operands, results, attributes);
}

Value BufferBuilder::constant(DenseElementsAttr elements) {
  return value("Const", elements.getType(), {}, getNamedAttr("value", elements));
}

Value BufferBuilder::splat(RankedTensorType type, int64_t number) {
  Type element = type.getElementType();
  Attribute one =
      isa<FloatType>(element) ? Attribute(getFloatAttr(element, number)) : getIntegerAttr(element, number);
  return constant(DenseElementsAttr::get(type, one));
}

Value BufferBuilder::scalar(int64_t number) { return splat(RankedTensorType::get({}, getI32Type()), number); }

Value BufferBuilder::vector(ArrayRef<int64_t> numbers, unsigned bits) {
  auto elements = llvm::map_to_vector(numbers, [&](int64_t number) {
    return APInt(bits, ShapedType::isDynamic(number) ? -1 : number, /*isSigned=*/true,
                 /*implicitTrunc=*/true);
  });
  auto type = RankedTensorType::get({static_cast<int64_t>(numbers.size())}, getIntegerType(bits));
  return constant(DenseElementsAttr::get(type, elements));
}

Value BufferBuilder::zeros(RankedTensorType type) {
  Value zero = scalar(0);
  if (!type.getElementType().isSignlessInteger(32))
    zero = value("Cast", RankedTensorType::get({}, type.getElementType()), zero);
  return value("BroadcastTo", type, {zero, vector(type.getShape())});
}

Value BufferBuilder::reshape(Value tensor, ArrayRef<int64_t> shape) {
  return value("Reshape", RankedTensorType::get(shape, typeOf(tensor).getElementType()),
               {tensor, vector(shape)});
}

Value BufferBuilder::slice(Value tensor, Value start, ArrayRef<int64_t> shape) {
  return value("Slice", RankedTensorType::get(shape, typeOf(tensor).getElementType()),
               {tensor, start, vector(shape)});
}

Value BufferBuilder::add(Value left, Value right) {
  return value(typeOf(left).getElementType().isInteger(1) ? "LogicalOr" : "AddV2", left.getType(),
               {left, right});
}

Value BufferBuilder::startOf(Value buffer, Value position) {
  int64_t rank = typeOf(buffer).getRank();
  if (rank == 1)
    return position;
  return value("ConcatV2", RankedTensorType::get({rank}, getI32Type()),
               {position, vector(SmallVector<int64_t>(rank - 1)), scalar(0)});
}

Value BufferBuilder::asRow(Value buffer, Value element) {
  return reshape(element, withRows(typeOf(buffer), 1).getShape());
}

Value BufferBuilder::asColumn(Value indices) { return reshape(indices, {countOf(indices), 1}); }

Value BufferBuilder::rows(Value buffer, Value position, int64_t count) {
  return slice(buffer, startOf(buffer, position), withRows(typeOf(buffer), count).getShape());
}

Value BufferBuilder::setRows(Value buffer, Value position, Value rows) {
  return value("XlaDynamicUpdateSlice", buffer.getType(), {buffer, rows, startOf(buffer, position)});
}

Value BufferBuilder::element(Value buffer, Value position) {
  return reshape(rows(buffer, position), typeOf(buffer).getShape().drop_front());
}

Value BufferBuilder::setElement(Value buffer, Value position, Value element) {
  return setRows(buffer, position, asRow(buffer, element));
}

Value BufferBuilder::addToElement(Value buffer, Value position, Value element) {
  Value old = rows(buffer, position);
  return setRows(buffer, position, add(asRow(buffer, element), old));
}

Value BufferBuilder::gather(Value buffer, Value indices) {
  RankedTensorType type = withRows(typeOf(buffer), countOf(indices));
  if (typeOf(indices).hasRank() && typeOf(indices).getRank() != 1)
    indices = reshape(indices, {countOf(indices)});
  if (auto start = startOfRun(buffer, indices))
    return slice(buffer, vector(startOfRow(buffer, *start)), type.getShape());
  return value("GatherV2", type, {buffer, indices, scalar(0)});
}

Value BufferBuilder::scatter(Value buffer, Value indices, Value rows) {
  return value("TensorScatterUpdate", buffer.getType(), {buffer, asColumn(indices), rows},
               getNamedAttr("bad_indices_policy", getStringAttr("")));
}

Value BufferBuilder::scatterAdd(Value buffer, Value indices, Value rows) {
  int64_t count = countOf(indices);
  if (count == typeOf(buffer).getDimSize(0) && startOfRun(buffer, indices))
    return add(buffer, rows);
  if (ShapedType::isDynamic(count) || count > kMostUnrolledRows) {
    // Only gradients repeat an index, and they are never booleans.
    if (typeOf(buffer).getElementType().isInteger(1))
      return scatter(buffer, indices, rows);
    return value("TensorScatterAdd", buffer.getType(), {buffer, asColumn(indices), rows});
  }
  RankedTensorType rowType = withRows(typeOf(buffer), 1);
  Value rowShape = vector(rowType.getShape());
  for (int64_t row = 0; row < count; ++row) {
    Value position = slice(indices, vector({row}), {1});
    Value old = this->rows(buffer, position);
    Value update = value("Slice", rowType, {rows, vector(startOfRow(buffer, row)), rowShape});
    buffer = setRows(buffer, position, add(old, update));
  }
  return buffer;
}

Value BufferBuilder::localVariable(TensorType type) {
  return value("MlirLocalVarOp", RankedTensorType::get({}, tf::ResourceType::get(getContext(), {type})), {});
}

Value BufferBuilder::read(Value variable) {
  auto handle = cast<tf::ResourceType>(typeOf(variable).getElementType());
  return value("ReadVariableOp", handle.getSubtypes().front(), variable);
}

void BufferBuilder::assign(Value variable, Value tensor) { op("AssignVariableOp", {}, {variable, tensor}); }

} // namespace tensorspool::decompose
