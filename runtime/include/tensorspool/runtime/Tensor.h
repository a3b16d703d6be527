#pragma once

#include "tensorspool/runtime/DType.h"
#include "tensorspool/runtime/Error.h"
#include "tensorspool/runtime/Object.h"
#include "tensorspool/runtime/Shape.h"

#include <span>
#include <vector>

namespace tensorspool::runtime {

/// Memory that the runtime owns, and so may overwrite once one tensor alone refers to it. Memory of others is
/// kept alive by some other kind of Object, and is never written.
class Buffer final : public Object {
public:
  /// Numbers start uninitialised. Objects start null, and are released with the buffer.
  Buffer(DType dtype, int64_t count);
  Buffer(const Buffer&) = delete;
  ~Buffer() override;

  std::byte* data() const { return data_; }
  int64_t capacity() const { return capacity_; }

private:
  friend struct Layout;
  int64_t capacity_;
  std::byte* data_;
  bool holdsObjects_;
};

/// A dense row-major tensor: the one kind of value that crosses between generated code, kernels and callers.
/// A list is a scalar variant tensor, and a variable a scalar resource tensor.
///
/// Copies share memory. The exception is a *borrowed* tensor, which has no owner because its memory is
/// someone's stack: it lives for one kernel call, and a copy of it gets memory of its own.
class Tensor {
public:
  /// No value at all. All its bytes may be zero.
  Tensor() {} // As for Shape.
  /// Numbers start uninitialised, objects null.
  Tensor(DType dtype, const Shape& shape);
  /// A view of memory that `owner` keeps alive. Without an owner, the tensor is borrowed.
  Tensor(DType dtype, const Shape& shape, Ref<Object> owner, void* data)
      : owner_(std::move(owner)), data_(data), dtype_(dtype), shape_(shape) {}
  static Tensor zeros(DType dtype, const Shape& shape);
  /// A scalar string, variant or resource tensor.
  static Tensor ofObject(DType dtype, Ref<Object> object);
  /// An int32 or int64 tensor.
  static Tensor ofIntegers(DType dtype, const Shape& shape, std::span<const int64_t> values);

  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept = default;
  Tensor& operator=(const Tensor& other) { return *this = Tensor(other); }
  Tensor& operator=(Tensor&& other) noexcept = default;

  bool hasValue() const { return dtype_ != DType::Invalid; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  int64_t dim(int axis) const { return shape_[axis]; }
  int64_t size() const {
    int64_t count = 1;
    for (int64_t dim : shape_)
      count *= dim;
    return count;
  }
  int64_t bytes() const { return size() * sizeOf(dtype_); }
  Object* owner() const { return owner_.get(); }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }
  template <class T>
  std::span<T> elements() const {
    return {data<T>(), static_cast<size_t>(size())};
  }
  /// An element of a tensor of any integer type.
  int64_t integer(int64_t index = 0) const;
  std::vector<int64_t> integers() const;
  /// An element of a string, variant or resource tensor; null where it is not a T.
  template <class T = Object>
  T* object(int64_t index = 0) const {
    return dynamic_cast<T*>(data<Object*>()[index]);
  }
  void setObject(int64_t index, Ref<Object> object);

  /// Shares `shape.size()` elements, from element `offset` on. The caller has checked the range.
  Tensor view(const Shape& shape, int64_t offset = 0) const;
  /// The same values in fresh memory.
  Tensor clone() const;
  /// Whether nobody else can see this tensor's memory, so that it may be changed in place.
  bool isWritable() const;
  void makeWritable() {
    if (!isWritable())
      *this = clone();
  }

private:
  friend struct Layout;
  Ref<Object> owner_;
  void* data_ = nullptr;
  DType dtype_ = DType::Invalid;
  Shape shape_;
};

/// Overwrites `count` elements, keeping the reference counts of objects right. The ranges do not overlap.
void copyElements(DType dtype, void* to, const void* from, int64_t count);
/// Overwrites `count` elements with zero, or with null.
void zeroElements(DType dtype, void* to, int64_t count);

} // namespace tensorspool::runtime
