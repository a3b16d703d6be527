// Reads the small inputs that steer an op: shapes, axes, indices and handles.
#pragma once

#include "tensorspool/runtime/Kernel.h"

#include <typeinfo>

namespace tensorspool::runtime {

void requireRank(const Tensor& tensor, int rank, std::string_view name);
void requireRankAtLeast(const Tensor& tensor, int rank, std::string_view name);
void requireType(const Tensor& tensor, DType dtype, std::string_view name);

/// The value of an integer tensor of rank 0.
int64_t scalarIn(const Tensor& tensor, std::string_view name);
/// The value of an integer tensor of any rank that has one element.
int64_t onlyIntegerIn(const Tensor& tensor, std::string_view name);
/// The values of an integer vector, whatever their sign.
Shape vectorIn(const Tensor& tensor, std::string_view name);
/// A full shape, from a vector.
Shape shapeIn(const Tensor& tensor, std::string_view name = "shape");
/// A vector in which -1 is an unknown dimension, or the scalar -1 for an unknown rank.
Shape partialShapeIn(const Tensor& tensor);
/// An axis in [-rank, rank), counted from the front.
int axisWithin(int64_t axis, int rank, std::string_view name = "axis");
/// Of a string tensor.
std::string_view textAt(const Tensor& tensor, int64_t index = 0);
/// Whether the op's data format, if it has one, puts the channels last.
bool hasChannelsLast(const Attributes& attributes);

/// Throws where the shapes conflict.
Shape mergeOrFail(const Shape& a, const Shape& b);
/// The number of elements in the axes [from, to).
inline int64_t sizeOfAxes(const Shape& shape, int from, int to) {
  int64_t count = 1;
  for (int axis = from; axis < to; ++axis)
    count *= shape[axis];
  return count;
}
inline int64_t sizeFromAxis(const Shape& shape, int from) { return sizeOfAxes(shape, from, shape.rank()); }
/// These throw where a dimension would overflow.
int64_t addDims(int64_t a, int64_t b);
int64_t multiplyDims(int64_t a, int64_t b);

Tensor integerScalar(DType dtype, int64_t value);
Tensor integerVector(DType dtype, std::span<const int64_t> values);
Tensor boolScalar(bool value);

/// The elements of an integer tensor, which must outlive this.
class Integers {
public:
  explicit Integers(const Tensor& tensor) : tensor_(tensor), size_(tensor.size()) {
    require(isInteger(tensor.dtype()), "Expected an integer tensor, but got ", tensor.dtype());
  }
  int64_t size() const { return size_; }
  int64_t operator[](int64_t index) const {
    return tensor_.dtype() == DType::Int32   ? tensor_.data<int32_t>()[index]
           : tensor_.dtype() == DType::Int64 ? tensor_.data<int64_t>()[index]
                                             : tensor_.integer(index);
  }

private:
  const Tensor& tensor_;
  int64_t size_;
};

inline bool isIndexInto(int64_t index, int64_t length) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(length);
}
/// "[1,0]" for the element at `flat` of a tensor of this shape; "" for a scalar.
std::string positionIn(const Shape& shape, int64_t flat);
/// Throws for element `at` of a tensor of this shape, which is not an index into `length` things.
[[noreturn]] void failIndex(std::string_view name, const Shape& shape, int64_t at, int64_t index,
                            int64_t length);

/// The object, if it is a T, which is a final class.
template <class T>
T* objectAs(Object* object) {
  return object && typeid(*object) == typeid(T) ? static_cast<T*>(object) : nullptr;
}
/// The first element of a variant or resource tensor, if it has one.
inline Object* firstObjectIn(const Tensor& handle) {
  return holdsObjects(handle.dtype()) && handle.size() > 0 ? handle.data<Object*>()[0] : nullptr;
}
inline bool belongsToHost(const Tensor& handle) { return dynamic_cast<HostObject*>(firstObjectIn(handle)); }

/// A kernel whose first input is the handle of a T, unless TensorFlow made that handle and must run the op.
template <class T, void (*Run)(KernelCall&)>
void onHandle(KernelCall& call) {
  if (!objectAs<T>(firstObjectIn(call.input(0))) && belongsToHost(call.input(0)))
    call.runOnHost();
  else
    Run(call);
}

} // namespace tensorspool::runtime
