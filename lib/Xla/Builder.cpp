#include "Builder.h"

#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/RuntimeValues.h"
#include "tensorspool/Xla/Bufferize.h"

#include <mlir/Dialect/Traits.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

Builder& builderOf(const Int& a, const Int& b) { return *(a.known() ? b.builder : a.builder); }

Value operandFor(Builder& builder, const Int& number) {
  return number.known() ? builder.scalar(number.low) : number.value;
}

Value apply(StringRef name, const Int& a, const Int& b, unsigned bits) {
  Builder& builder = builderOf(a, b);
  return builder.elementwise(name, builder.getIntegerType(bits),
                             {operandFor(builder, a), operandFor(builder, b)});
}

/// A result that may wrap around may be anything.
Int arithmetic(StringRef name, const Int& a, const Int& b, int64_t low, int64_t high) {
  if (a.known() && b.known())
    return static_cast<int32_t>(low);
  if (low < INT32_MIN || high > INT32_MAX)
    low = INT32_MIN, high = INT32_MAX;
  return low == high ? Int(low) : Int(&builderOf(a, b), apply(name, a, b, 32), low, high);
}

Bool comparison(StringRef name, const Int& a, const Int& b) {
  return {&builderOf(a, b), apply(name, a, b, 1)};
}

Bool logic(StringRef name, const Bool& a, const Bool& b) {
  return {a.builder, a.builder->elementwise(name, a.builder->getI1Type(), {a.value, b.value})};
}

Value reduceAll(Builder& builder, StringRef name, Value tensor) {
  Dims axes = llvm::to_vector<4>(llvm::seq<int64_t>(typeOf(tensor).getRank()));
  return axes.empty()
             ? tensor
             : builder.shaped(name, {}, typeOf(tensor).getElementType(), {tensor, builder.vector(axes)});
}

Value withUnitAxes(Builder* builder, Value tensor, int count) {
  if (!tensor || count == 0 || typeOf(tensor).getRank() == 0)
    return tensor;
  return builder->reshape(tensor, concatenated(dimsOf(tensor), Dims(count, 1)));
}

void checkSize(ArrayRef<int64_t> dims, Type dtype) {
  double bytes = runtime::sizeOf(tf::dtypeOf(dtype));
  for (int64_t dim : dims)
    bytes *= dim;
  if (bytes > kLargestBuffer)
    runtime::fail(runtime::Code::ResourceExhausted, "A buffer would need ",
                  static_cast<int64_t>(bytes / (1 << 20)), " MiB, and the XLA back end stops at ",
                  kLargestBuffer >> 20, " MiB for one buffer");
}

} // namespace

Int::Int(Builder* builder, Value value, int64_t low, int64_t high)
    : builder(builder), value(low == high ? Value() : value), low(low), high(high) {}

Int Int::within(int64_t least, int64_t most) const {
  return {builder, value, std::clamp(low, least, most), std::clamp(high, least, most)};
}

Int operator+(const Int& a, const Int& b) {
  return a.is(0) ? b : b.is(0) ? a : arithmetic("AddV2", a, b, a.low + b.low, a.high + b.high);
}

Int operator-(const Int& a, const Int& b) {
  return b.is(0) ? a : a.sameAs(b) ? 0 : arithmetic("Sub", a, b, a.low - b.high, a.high - b.low);
}

Int operator*(const Int& a, const Int& b) {
  auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return a.is(1) ? b : b.is(1) ? a : arithmetic("Mul", a, b, low, high);
}

Int operator/(const Int& a, int64_t b) {
  return b == 1 ? a
                : arithmetic("FloorDiv", a, b, llvm::divideFloorSigned(a.low, b),
                             llvm::divideFloorSigned(a.high, b));
}

Int min(const Int& a, const Int& b) {
  if (a.high <= b.low || b.high <= a.low || a.sameAs(b))
    return a.high <= b.low ? a : b;
  return arithmetic("Minimum", a, b, std::min(a.low, b.low), std::min(a.high, b.high));
}

Int max(const Int& a, const Int& b) {
  if (a.high <= b.low || b.high <= a.low || a.sameAs(b))
    return a.high <= b.low ? b : a;
  return arithmetic("Maximum", a, b, std::max(a.low, b.low), std::max(a.high, b.high));
}

Int select(const Bool& condition, const Int& a, const Int& b) {
  if (!condition.value || (a.known() && a.sameAs(b)))
    return condition.is(false) ? b : a;
  Builder& builder = *condition.builder;
  return {&builder, builder.choose(condition, operandFor(builder, a), operandFor(builder, b)),
          std::min(a.low, b.low), std::max(a.high, b.high)};
}

Bool operator<(const Int& a, const Int& b) {
  return a.high < b.low ? true : a.low >= b.high || a.sameAs(b) ? false : comparison("Less", a, b);
}

Bool operator<=(const Int& a, const Int& b) {
  return a.high <= b.low || a.sameAs(b) ? true : a.low > b.high ? false : comparison("LessEqual", a, b);
}

Bool equal(const Int& a, const Int& b) {
  return a.sameAs(b) ? true : a.high < b.low || b.high < a.low ? false : comparison("Equal", a, b);
}

Bool operator!(const Bool& a) {
  return a.value ? Bool(a.builder, a.builder->value("LogicalNot", a.value.getType(), a.value)) : !a.constant;
}

Bool operator&&(const Bool& a, const Bool& b) {
  return a.is(false) || b.is(true) ? a : b.is(false) || a.is(true) ? b : logic("LogicalAnd", a, b);
}

Bool operator||(const Bool& a, const Bool& b) {
  return a.is(true) || b.is(false) ? a : b.is(true) || a.is(false) ? b : logic("LogicalOr", a, b);
}

Bool all(const Bool& a) { return a.value ? Bool(a.builder, reduceAll(*a.builder, "All", a.value)) : a; }

Int largest(const Int& a) { return a.known() ? a : a.with(reduceAll(*a.builder, "Max", a.value)); }

Bool widened(const Bool& a, int count) {
  return a.value ? Bool(a.builder, withUnitAxes(a.builder, a.value, count)) : a;
}

Int widened(const Int& a, int count) { return a.with(withUnitAxes(a.builder, a.value, count)); }

Dims concatenated(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  Dims dims(a);
  llvm::append_range(dims, b);
  return dims;
}

Value Builder::shaped(StringRef name, ArrayRef<int64_t> dims, Type dtype, ValueRange operands,
                      ArrayRef<NamedAttribute> attributes) {
  checkSize(dims, dtype);
  return value(name, RankedTensorType::get(dims, dtype), operands, attributes);
}

Value Builder::elementwise(StringRef name, Type dtype, ValueRange operands) {
  Dims dims;
  for (Value operand : operands)
    if (!OpTrait::util::getBroadcastedShape(Dims(dims), dimsOf(operand), dims))
      runtime::fail(runtime::Code::Internal, "The operands of a ", name.str(),
                    " on buffers do not broadcast");
  return shaped(name, dims, dtype, operands);
}

Value Builder::number(double value, Type dtype) {
  if (isa<ComplexType>(dtype))
    return convert(number(value, cast<ComplexType>(dtype).getElementType()), dtype);
  Attribute element = isa<FloatType>(dtype) ? Attribute(getFloatAttr(dtype, value))
                                            : Attribute(getIntegerAttr(dtype, static_cast<int64_t>(value)));
  return constant(DenseElementsAttr::get(RankedTensorType::get({}, dtype), element));
}

// A select does this on a CPU, where a barrier and a reduction of precision are gone before LLVM fuses.
Value Builder::opaque(Value tensor) {
  Type dtype = typeOf(tensor).getElementType();
  return isa<FloatType>(dtype) ? choose(test("IsNan", tensor), number(NAN, dtype), tensor) : tensor;
}

Value Builder::reduce(StringRef name, Value tensor, ArrayRef<int64_t> axes) {
  Dims dims = dimsOf(tensor);
  for (int64_t axis : axes)
    dims[axis] = 1;
  return axes.empty() ? tensor
                      : shaped(name, dims, typeOf(tensor).getElementType(), {tensor, vector(axes)},
                               getNamedAttr("keep_dims", getBoolAttr(true)));
}

Value Builder::convert(Value tensor, Type dtype) {
  return typeOf(tensor).getElementType() == dtype ? tensor : shaped("Cast", dimsOf(tensor), dtype, tensor);
}

Value Builder::blank(ArrayRef<int64_t> dims, Type dtype) {
  checkSize(dims, dtype);
  return zeros(RankedTensorType::get(dims, dtype));
}

Value Builder::broadcast(Value tensor, ArrayRef<int64_t> dims) {
  if (typeOf(tensor).getShape() == dims)
    return tensor;
  return shaped("BroadcastTo", dims, typeOf(tensor).getElementType(), {tensor, vector(dims)});
}

Value Builder::choose(const Bool& condition, Value a, Value b) {
  if (!condition.value || a == b)
    return condition.is(false) ? b : a;
  return elementwise("SelectV2", typeOf(a).getElementType(), {condition.value, a, b});
}

Value Builder::fit(Value tensor, int axis, int64_t size) {
  Dims dims = dimsOf(tensor);
  int64_t excess = dims[axis] - size;
  dims[axis] = size;
  if (excess >= 0)
    return excess == 0 ? tensor : slice(tensor, vector(Dims(dims.size())), dims);
  SmallVector<int32_t> paddings(2 * dims.size());
  paddings[2 * axis + 1] = -excess;
  auto type = RankedTensorType::get({std::ssize(dims), 2}, getI32Type());
  return shaped("Pad", dims, typeOf(tensor).getElementType(),
                {tensor, constant(DenseIntElementsAttr::get(type, paddings))});
}

Value Builder::fit(Value tensor, ArrayRef<int64_t> dims) {
  int first = typeOf(tensor).getRank() - dims.size();
  for (auto [axis, size] : llvm::enumerate(dims))
    tensor = fit(tensor, first + axis, size);
  return tensor;
}

Value Builder::take(Value tensor, int axis, const Int& indices, ArrayRef<int64_t> dims) {
  ArrayRef<int64_t> from = typeOf(tensor).getShape();
  Dims result = concatenated(concatenated(from.take_front(axis), dims), from.drop_front(axis + 1));
  Type dtype = typeOf(tensor).getElementType();
  if (from[axis] == 0 || llvm::is_contained(result, 0))
    return blank(result, dtype);
  return shaped("GatherV2", result, dtype,
                {tensor, valueOf(clamp(indices, 0, from[axis] - 1), dims), scalar(axis)});
}

Value Builder::valueOf(const Int& number, ArrayRef<int64_t> dims) {
  return broadcast(operandFor(*this, number), dims);
}

Value Builder::valueOf(const Bool& truth) {
  return truth.value ? truth.value : splat(RankedTensorType::get({}, getI1Type()), truth.constant);
}

Value Builder::pack(ArrayRef<Int> scalars) {
  if (allKnown(scalars))
    return vector(llvm::map_to_vector(scalars, std::mem_fn(&Int::low)));
  return shaped("Pack", {std::ssize(scalars)}, getI32Type(),
                llvm::map_to_vector(scalars, [&](const Int& number) { return valueOf(number); }));
}

Value Builder::columns(ValueRange vectors) {
  return shaped("Pack", {dimsOf(vectors[0])[0], static_cast<int64_t>(vectors.size())},
                typeOf(vectors[0]).getElementType(), vectors, getNamedAttr("axis", getI64IntegerAttr(1)));
}

Int Builder::toInt(Value tensor) {
  if (auto numbers = decompose::constantIntegers(tensor);
      numbers && !numbers->empty() && !typeOf(tensor).getElementType().isUnsignedInteger()) {
    auto [low, high] = std::minmax_element(numbers->begin(), numbers->end());
    if (llvm::isInt<32>(*low) && llvm::isInt<32>(*high))
      return {this, convert(tensor, getI32Type()), *low, *high};
  }
  if (Type dtype = typeOf(tensor).getElementType(); dtype.isInteger(64) || dtype.isUnsignedInteger(32)) {
    tensor = elementwise("Maximum", getI64Type(), {convert(tensor, getI64Type()), wide(INT32_MIN)});
    tensor = elementwise("Minimum", getI64Type(), {tensor, wide(INT32_MAX)});
  }
  return {this, convert(tensor, getI32Type())};
}

Int Builder::iota(int64_t count) {
  if (count <= 1)
    return 0;
  return {this, shaped("Range", {count}, getI32Type(), {scalar(0), scalar(count), scalar(1)}), 0, count - 1};
}

Int Builder::sum(const Int& vector, int64_t count) {
  Int range = vector * count;
  return range.known() ? range : range.with(reduceAll(*this, "Sum", valueOf(vector, {count})));
}

Int Builder::runningSum(const Int& vector, int64_t count) {
  if (vector.known())
    return iota(count) * vector;
  return {this, shaped("Cumsum", {count}, getI32Type(), {valueOf(vector, {count}), scalar(0)},
                       getNamedAttr("exclusive", getBoolAttr(true)))};
}

Int Builder::placesOf(const Int& flags, int64_t count) {
  return {this,
          segments("UnsortedSegmentSum", valueOf(iota(count), {count}),
                   select(flags > 0, runningSum(flags, count), -1), count),
          0, std::max<int64_t>(count - 1, 0)};
}

Value Builder::segments(StringRef name, Value rows, const Int& segment, int64_t count) {
  Dims dims = dimsOf(rows);
  Value ids = valueOf(select(segment < count, segment, -1), {dims[0]});
  dims[0] = count;
  return shaped(name, dims, typeOf(rows).getElementType(), {rows, ids, scalar(count)});
}

SmallVector<Value> repeatWhile(Builder& b, ValueRange start, function_ref<Bool(ValueRange)> goesOn,
                               function_ref<SmallVector<Value>(ValueRange)> step) {
  scf::WhileOp loop = spool::createLoop(b, b.getLoc(), start,
                                        [&](ValueRange variables) { return b.valueOf(goesOn(variables)); });
  scf::YieldOp::create(b, step(loop.getAfterArguments()));
  b.setInsertionPointAfter(loop);
  return loop.getResults();
}

SmallVector<Value> repeat(Builder& b, int64_t count, ValueRange start, LoopStep step) {
  SmallVector<Value> first(start);
  first.push_back(b.scalar(0));
  SmallVector<Value> last = repeatWhile(
      b, first, [&](ValueRange variables) { return Int(&b, variables.back()) < count; },
      [&](ValueRange variables) {
        Int counter(&b, variables.back());
        SmallVector<Value> next = step(counter.within(0, count - 1), variables.drop_back());
        next.push_back((counter + 1).value);
        return next;
      });
  last.pop_back();
  return last;
}

} // namespace tensorspool::xla
