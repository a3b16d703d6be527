#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <span>

namespace tensorspool::runtime {

inline constexpr int kMaxRank = 32;

/// Of a count that is not negative.
constexpr int64_t divideUp(int64_t count, int64_t unit) { return count / unit + (count % unit != 0); }

/// Dimensions, stored inline. Making and copying one costs only what its rank needs. Where a shape may be
/// partial, -1 is an unknown dimension.
class Shape {
public:
  Shape() {} // Not defaulted, or `{}` would zero all the room.
  Shape(const Shape& other) noexcept { copy(other); }
  Shape& operator=(const Shape& other) noexcept {
    if (this != &other)
      copy(other);
    return *this;
  }
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const int64_t> dims) { append(dims); }
  static Shape unranked() {
    Shape shape;
    shape.rank_ = -1;
    return shape;
  }

  /// -1 when unknown.
  int rank() const { return static_cast<int>(rank_); }
  bool hasRank() const { return rank_ >= 0; }
  bool isFull() const {
    return hasRank() && std::all_of(begin(), end(), [](int64_t dim) { return dim >= 0; });
  }
  int64_t operator[](int axis) const { return dims_[axis]; }
  int64_t& operator[](int axis) { return dims_[axis]; }
  const int64_t* begin() const { return dims_; }
  const int64_t* end() const { return dims_ + std::max<int64_t>(rank_, 0); }
  std::span<const int64_t> dims() const { return {begin(), end()}; }
  /// The dimensions of the axes in [from, to).
  Shape slice(int from, int to) const { return Shape(dims().subspan(from, to - from)); }
  Shape from(int axis) const { return slice(axis, rank()); }

  /// The number of elements. Throws for a negative dimension, and where the product overflows.
  int64_t size() const;

  /// These throw Unimplemented past kMaxRank.
  Shape& append(int64_t dim) {
    if (rank_ == kMaxRank) [[unlikely]]
      failRankTooHigh();
    dims_[rank_++] = dim;
    return *this;
  }
  Shape& append(std::span<const int64_t> dims) {
    for (int64_t dim : dims)
      append(dim);
    return *this;
  }
  Shape& append(const Shape& other) { return append(other.dims()); }

  bool operator==(const Shape& other) const {
    return rank_ == other.rank_ && std::equal(begin(), end(), other.begin());
  }

private:
  [[noreturn]] static void failRankTooHigh();
  void copy(const Shape& other) {
    constexpr int kUsualRank = 4;
    rank_ = other.rank_;
    std::memcpy(dims_, other.dims_, sizeof(int64_t[kUsualRank]));
    if (rank_ > kUsualRank) [[unlikely]]
      std::memcpy(dims_, other.dims_, rank_ * sizeof(int64_t));
  }

  friend struct Layout;
  int64_t rank_ = 0;
  int64_t dims_[kMaxRank];
};

/// What both partial shapes say, or nothing where they conflict.
std::optional<Shape> merge(const Shape& a, const Shape& b);
inline bool compatible(const Shape& a, const Shape& b) { return merge(a, b).has_value(); }

/// "[2,?,3]", or "<unknown>".
std::ostream& operator<<(std::ostream& out, const Shape& shape);

} // namespace tensorspool::runtime
