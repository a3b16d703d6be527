#include "tensorspool/runtime/Tensor.h"

#include "tensorspool/runtime/Stopwatch.h"

#include <cstring>
#include <typeinfo>

namespace tensorspool::runtime {
namespace {

int64_t bytesFor(DType dtype, int64_t count) {
  int64_t bytes;
  if (__builtin_mul_overflow(count, sizeOf(dtype), &bytes))
    fail(Code::ResourceExhausted, "Out of memory when allocating ", count, " elements of type ", dtype);
  return bytes;
}

void replace(Object*& element, Ref<Object> object) {
  Ref<Object>::adopt(std::exchange(element, object.leak()));
}

} // namespace

Buffer::Buffer(DType dtype, int64_t count)
    : capacity_(bytesFor(dtype, count)), data_(static_cast<std::byte*>(allocate(capacity_))),
      holdsObjects_(holdsObjects(dtype)) {
  if (holdsObjects_)
    std::memset(data_, 0, capacity_);
}

Buffer::~Buffer() {
  if (holdsObjects_)
    zeroElements(DType::Variant, data_, capacity_ / sizeOf(DType::Variant));
  deallocate(data_, capacity_);
}

Tensor::Tensor(DType dtype, const Shape& shape) : dtype_(dtype), shape_(shape) {
  Ref<Buffer> buffer = make<Buffer>(dtype, shape.size());
  data_ = buffer->data();
  owner_ = std::move(buffer);
}

Tensor::Tensor(const Tensor& other)
    : owner_(other.owner_), data_(other.data_), dtype_(other.dtype_), shape_(other.shape_) {
  if (!owner_ && hasValue())
    *this = other.clone();
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::ofObject(DType dtype, Ref<Object> object) {
  if (!object)
    return Tensor(dtype, {});
  Object** element = object->asElement();
  return Tensor(dtype, {}, std::move(object), element);
}

Tensor Tensor::ofIntegers(DType dtype, const Shape& shape, std::span<const int64_t> values) {
  require(dtype == DType::Int32 || dtype == DType::Int64, "Expected int32 or int64, but got ", dtype);
  require(shape.size() == std::ssize(values), values.size(), " values do not fill the shape ", shape);
  Tensor tensor(dtype, shape);
  if (dtype == DType::Int32)
    std::ranges::copy(values, tensor.data<int32_t>());
  else
    std::ranges::copy(values, tensor.data<int64_t>());
  return tensor;
}

int64_t Tensor::integer(int64_t index) const {
  switch (dtype_) {
  case DType::Int32:
    return data<int32_t>()[index];
  case DType::Int64:
  case DType::UInt64:
    return data<int64_t>()[index];
  case DType::Int16:
    return data<int16_t>()[index];
  case DType::Int8:
    return data<int8_t>()[index];
  case DType::UInt32:
    return data<uint32_t>()[index];
  case DType::UInt16:
    return data<uint16_t>()[index];
  case DType::UInt8:
    return data<uint8_t>()[index];
  default:
    fail(Code::InvalidArgument, "Expected an integer tensor, but got ", dtype_);
  }
}

std::vector<int64_t> Tensor::integers() const {
  std::vector<int64_t> values(size());
  for (int64_t index = 0; index < std::ssize(values); ++index)
    values[index] = integer(index);
  return values;
}

void Tensor::setObject(int64_t index, Ref<Object> object) {
  replace(data<Object*>()[index], std::move(object));
}

Tensor Tensor::view(const Shape& shape, int64_t offset) const {
  Tensor part(dtype_, shape, owner_, data() + offset * sizeOf(dtype_));
  return owner_ ? std::move(part) : part.clone();
}

Tensor Tensor::clone() const {
  Stopwatch::noteCopy(bytes());
  Tensor copy(dtype_, shape_);
  copyElements(dtype_, copy.data_, data_, size());
  return copy;
}

bool Tensor::isWritable() const {
  Object* owner = owner_.get();
  return owner && owner->isUnique() && typeid(*owner) == typeid(Buffer);
}

void copyElements(DType dtype, void* to, const void* from, int64_t count) {
  if (holdsObjects(dtype))
    for (int64_t index = 0; index < count; ++index)
      replace(static_cast<Object**>(to)[index], Ref<Object>::share(static_cast<Object* const*>(from)[index]));
  else if (count > 0)
    std::memcpy(to, from, count * sizeOf(dtype));
}

void zeroElements(DType dtype, void* to, int64_t count) {
  if (holdsObjects(dtype))
    for (int64_t index = 0; index < count; ++index)
      replace(static_cast<Object**>(to)[index], {});
  else if (count > 0)
    std::memset(to, 0, count * sizeOf(dtype));
}

} // namespace tensorspool::runtime
