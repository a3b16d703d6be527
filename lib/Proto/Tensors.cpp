#include "tensorspool/Proto/Tensors.h"

#include <cstring>

namespace tensorspool::proto {

using namespace runtime;

namespace {

/// A few listed values can ask for any shape, as the last one repeats. No real message is larger than this.
constexpr int64_t kMaxFilledBytes = int64_t{1} << 31;

std::pair<uint32_t, Encoding> valueField(DType dtype) {
  using enum DType;
  switch (dtype) {
  case Float32:
    return {TensorProto::float_val, Encoding::Fixed32};
  case Float64:
    return {TensorProto::double_val, Encoding::Fixed64};
  case Complex64:
    return {TensorProto::scomplex_val, Encoding::Fixed32};
  case Complex128:
    return {TensorProto::dcomplex_val, Encoding::Fixed64};
  case Float16:
  case BFloat16:
    return {TensorProto::half_val, Encoding::Varint};
  case Bool:
    return {TensorProto::bool_val, Encoding::Varint};
  case Int64:
    return {TensorProto::int64_val, Encoding::Varint};
  case UInt32:
    return {TensorProto::uint32_val, Encoding::Varint};
  case UInt64:
    return {TensorProto::uint64_val, Encoding::Varint};
  default:
    return {TensorProto::int_val, Encoding::Varint};
  }
}

Tensor allocateForList(DType dtype, const Shape& shape, int64_t listed) {
  if (listed <= 1 && shape.size() > 1)
    return Tensor::zeros(dtype, {});
  require(shape.size() <= std::max(listed, kMaxFilledBytes / sizeOf(dtype)), "A constant of shape ", shape,
          " is too large");
  return Tensor::zeros(dtype, shape);
}

Tensor decodeNumbers(DType dtype, const Shape& shape, Message message) {
  auto [field, encoding] = valueField(dtype);
  std::vector<uint64_t> numbers = message.numbers(field, encoding);
  int64_t parts = isComplex(dtype) ? 2 : 1, width = sizeOf(dtype) / parts,
          listed = std::ssize(numbers) / parts;
  Tensor tensor = allocateForList(dtype, shape, listed);
  for (int64_t index = 0, end = listed ? tensor.size() * parts : 0; index < end; ++index) {
    uint64_t bits = numbers[std::min(index / parts, listed - 1) * parts + index % parts];
    if (dtype == DType::Bool)
      bits = bits != 0;
    std::memcpy(tensor.data() + index * width, &bits, width);
  }
  return tensor;
}

/// The content of a string tensor is all the lengths, and then all the characters.
std::vector<std::string_view> splitStrings(std::string_view content, int64_t count) {
  std::vector<uint64_t> lengths;
  while (std::ssize(lengths) < count) {
    std::optional<uint64_t> length = takeVarint(content);
    require(length.has_value(), "A string constant is cut short");
    lengths.push_back(*length);
  }
  std::vector<std::string_view> texts;
  for (uint64_t length : lengths) {
    require(length <= content.size(), "A string constant is cut short");
    texts.push_back(content.substr(0, length));
    content.remove_prefix(length);
  }
  return texts;
}

Tensor decodeStrings(const Shape& shape, Message message) {
  std::string_view content = message.bytes(TensorProto::tensor_content);
  auto texts =
      content.empty() ? message.strings(TensorProto::string_val) : splitStrings(content, shape.size());
  Tensor tensor = allocateForList(DType::String, shape, std::ssize(texts));
  Ref<String> text;
  for (int64_t index = 0, end = tensor.size(); index < end; ++index) {
    if (index < std::ssize(texts))
      text = make<String>(std::string(texts[index]));
    tensor.setObject(index, text);
  }
  return tensor;
}

} // namespace

DType decodeDType(int64_t number) {
  constexpr int64_t kReferenceOffset = 100;
  if (number > kReferenceOffset)
    number -= kReferenceOffset;
  if (number < 0 || number > kReferenceOffset || sizeOf(static_cast<DType>(number)) == 0)
    fail(Code::Unimplemented, "The dtype ", dataTypeName(number), " is not supported");
  return static_cast<DType>(number);
}

Shape decodeShape(Message message) {
  if (message.integer(TensorShapeProto::unknown_rank))
    return Shape::unranked();
  Shape shape, known;
  for (Message dim : message.messages(TensorShapeProto::dim)) {
    int64_t size = dim.integer(Dim::size);
    shape.append(std::max<int64_t>(size, -1));
    known.append(std::max<int64_t>(size, 1));
  }
  known.size(); // Throws where the product overflows.
  return shape;
}

Tensor tensorFromBytes(DType dtype, const Shape& shape, std::string_view bytes) {
  int64_t count = std::ssize(bytes) / sizeOf(dtype);
  require(count == shape.size() && count * sizeOf(dtype) == std::ssize(bytes), "A ", dtype,
          " tensor of shape ", shape, " cannot be made of ", bytes.size(), " bytes");
  Tensor tensor(dtype, shape);
  if (dtype == DType::Bool)
    std::ranges::copy(bytes, tensor.data<bool>());
  else
    std::ranges::copy(bytes, tensor.data<char>());
  return tensor;
}

Tensor decodeTensorOrSplat(Message message) {
  DType dtype = decodeDType(message.integer(TensorProto::dtype));
  Shape shape = decodeShape(message.message(TensorProto::tensor_shape));
  require(shape.isFull(), "A constant has the partial shape ", shape);
  if (dtype == DType::String)
    return decodeStrings(shape, message);
  if (holdsObjects(dtype))
    fail(Code::Unimplemented, "A constant of dtype ", dtype, " is not supported");
  std::string_view content = message.bytes(TensorProto::tensor_content);
  return content.empty() ? decodeNumbers(dtype, shape, message) : tensorFromBytes(dtype, shape, content);
}

Tensor decodeFullTensor(Message message) {
  Tensor values = decodeTensorOrSplat(message);
  Shape shape = decodeShape(message.message(TensorProto::tensor_shape));
  if (values.shape() == shape)
    return values;
  require(shape.size() <= kMaxFilledBytes / sizeOf(values.dtype()), "A constant of shape ", shape,
          " is too large");
  Tensor tensor(values.dtype(), shape);
  for (int64_t offset = 0, end = tensor.bytes(); offset < end; offset += values.bytes())
    copyElements(values.dtype(), tensor.data() + offset, values.data(), 1);
  return tensor;
}

} // namespace tensorspool::proto
