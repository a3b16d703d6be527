#include "Inputs.h"

namespace tensorspool::runtime {

void requireRank(const Tensor& tensor, int rank, std::string_view name) {
  if (tensor.rank() == rank)
    return;
  if (rank <= 2)
    fail(Code::InvalidArgument, name, " must be a ",
         rank == 0   ? "scalar"
         : rank == 1 ? "vector"
                     : "matrix",
         ", but has shape ", tensor.shape());
  fail(Code::InvalidArgument, name, " must be ", rank, "-dimensional, but has shape ", tensor.shape());
}

void requireRankAtLeast(const Tensor& tensor, int rank, std::string_view name) {
  require(tensor.rank() >= rank, name, " must be at least ", rank, "-dimensional, but has shape ",
          tensor.shape());
}

void requireType(const Tensor& tensor, DType dtype, std::string_view name) {
  require(tensor.dtype() == dtype, name, " must have type ", dtype, ", but has type ", tensor.dtype());
}

int64_t scalarIn(const Tensor& tensor, std::string_view name) {
  requireRank(tensor, 0, name);
  return tensor.integer();
}

int64_t onlyIntegerIn(const Tensor& tensor, std::string_view name) {
  require(tensor.size() == 1, name, " must be a scalar, but has shape ", tensor.shape());
  return tensor.integer();
}

Shape vectorIn(const Tensor& tensor, std::string_view name) {
  requireRank(tensor, 1, name);
  Integers values(tensor);
  Shape result;
  for (int64_t index = 0; index < values.size(); ++index)
    result.append(values[index]);
  return result;
}

Shape shapeIn(const Tensor& tensor, std::string_view name) {
  Shape shape = vectorIn(tensor, name);
  shape.size();
  return shape;
}

Shape partialShapeIn(const Tensor& tensor) {
  if (tensor.rank() == 0) {
    require(tensor.integer() == -1,
            "The only valid scalar shape tensor is the fully unknown shape specified as -1.");
    return Shape::unranked();
  }
  Shape shape = vectorIn(tensor, "element_shape");
  for (int64_t dim : shape)
    require(dim >= -1, "Dimension ", dim, " must be >= -1");
  return shape;
}

int axisWithin(int64_t axis, int rank, std::string_view name) {
  require(axis >= -rank && axis < rank, "Expected ", name, " in the range [", -rank, ", ", rank,
          "), but got ", axis);
  return axis < 0 ? axis + rank : axis;
}

std::string_view textAt(const Tensor& tensor, int64_t index) {
  requireType(tensor, DType::String, "The text");
  const String* string = tensor.object<String>(index);
  return string ? std::string_view(string->text) : std::string_view();
}

bool hasChannelsLast(const Attributes& attributes) {
  const auto* format = attributes.find<std::string>("data_format");
  return !format || format->ends_with("HWC");
}

Shape mergeOrFail(const Shape& a, const Shape& b) {
  std::optional<Shape> merged = merge(a, b);
  require(merged.has_value(), "Incompatible shapes during merge: ", a, " vs. ", b);
  return *merged;
}

int64_t addDims(int64_t a, int64_t b) {
  int64_t sum;
  require(!__builtin_add_overflow(a, b, &sum), "Encountered overflow when adding ", a, " and ", b);
  return sum;
}

int64_t multiplyDims(int64_t a, int64_t b) {
  int64_t product;
  require(!__builtin_mul_overflow(a, b, &product), "Encountered overflow when multiplying ", a, " with ", b);
  return product;
}

Tensor integerScalar(DType dtype, int64_t value) {
  require(dtype != DType::Int32 || value == static_cast<int32_t>(value), value, " does not fit in int32");
  return Tensor::ofIntegers(dtype, {}, {&value, 1});
}

Tensor integerVector(DType dtype, std::span<const int64_t> values) {
  if (dtype == DType::Int32)
    for (int64_t value : values)
      require(value == static_cast<int32_t>(value), value, " does not fit in int32");
  return Tensor::ofIntegers(dtype, {std::ssize(values)}, values);
}

Tensor boolScalar(bool value) {
  Tensor tensor(DType::Bool, {});
  *tensor.data<bool>() = value;
  return tensor;
}

std::string positionIn(const Shape& shape, int64_t flat) {
  if (shape.rank() == 0)
    return "";
  Shape position = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    position[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  std::ostringstream text;
  text << position;
  return text.str();
}

void failIndex(std::string_view name, const Shape& shape, int64_t at, int64_t index, int64_t length) {
  fail(Code::InvalidArgument, name, positionIn(shape, at), " = ", index, " is not in [0, ", length, ")");
}

} // namespace tensorspool::runtime
