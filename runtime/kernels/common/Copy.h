// Moves elements of any type, knowing only their size and whether they are counted.
#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <array>
#include <cstring>

namespace tensorspool::runtime {

/// Copies between two layouts of one grid of elements. Strides count elements, and may be negative, or zero
/// on the side that is read.
class StridedCopy {
public:
  /// Adds an axis inside those added so far.
  StridedCopy& axis(int64_t extent, int64_t toStride, int64_t fromStride);
  StridedCopy& axes(const Shape& extents, const Shape& toStrides, const Shape& fromStrides);

  /// Whether both sides are one run of consecutive elements.
  bool isContiguous() const {
    return rank_ == 0 || (rank_ == 1 && axes_[0].toStride == 1 && axes_[0].fromStride == 1);
  }
  void run(DType dtype, void* to, const void* from) const;

  struct Axis {
    int64_t extent, toStride, fromStride;
  };

private:
  std::array<Axis, 2 * kMaxRank> axes_;
  int rank_ = 0;
  bool isEmpty_ = false;
};

/// Copies rows of one length, which is often a single element.
class RowCopy {
public:
  RowCopy(DType dtype, int64_t length)
      : dtype_(dtype), length_(length), bytes_(length * sizeOf(dtype)),
        plainBytes_(holdsObjects(dtype) ? -1 : bytes_) {}

  int64_t bytes() const { return bytes_; }
  void operator()(void* to, int64_t toRow, const void* from, int64_t fromRow) const {
    to = static_cast<std::byte*>(to) + toRow * bytes_;
    from = static_cast<const std::byte*>(from) + fromRow * bytes_;
    if (plainBytes_ == 4)
      std::memcpy(to, from, 4);
    else if (plainBytes_ == 8)
      std::memcpy(to, from, 8);
    else
      copyElements(dtype_, to, from, length_);
  }
  /// Copies the named rows to consecutive ones.
  void gather(void* to, int64_t toRow, const void* from, std::span<const int64_t> rows) const;

private:
  DType dtype_;
  int64_t length_, bytes_, plainBytes_;
};

inline std::byte* addressOf(const Tensor& tensor, int64_t element) {
  return tensor.data() + element * sizeOf(tensor.dtype());
}
/// Row-major strides.
Shape stridesOf(const Shape& shape);
/// The strides at which a row-major `from` is read when it is broadcast to `to`; nothing if it cannot be.
std::optional<Shape> broadcastStrides(const Shape& from, const Shape& to);

/// A tensor whose elements all equal the first of `value`.
Tensor filled(const Shape& shape, const Tensor& value);
/// Consecutive elements of `whole`: a view if they are many, and otherwise a copy, which neither keeps
/// `whole` alive nor stands in the way of updating it in place.
Tensor partOf(const Tensor& whole, const Shape& shape, int64_t offset);
/// The elements at `offset + index · strides`.
Tensor selected(const Tensor& whole, const Shape& shape, const Shape& strides, int64_t offset = 0);
/// Axis i of the result is axis `order[i]` of `tensor`.
Tensor transposed(const Tensor& tensor, const Shape& order);
/// Slices of `width` along `axis`, from `start` on, in the given shape.
Tensor sliceAlong(const Tensor& whole, int axis, int64_t start, int64_t width, const Shape& shape);

} // namespace tensorspool::runtime
