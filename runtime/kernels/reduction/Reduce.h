// Reductions of dense arrays, for the kernels that are built from them.
#pragma once

#include "common/Compute.h"

namespace tensorspool::runtime {

enum class Reducer : uint8_t { Sum, Product, Maximum, Minimum };

template <Reducer R, class T>
T combine(T a, T b) {
  if constexpr (R == Reducer::Sum)
    return a + b;
  else if constexpr (R == Reducer::Product)
    return times(a, b);
  else if constexpr (R == Reducer::Maximum)
    return maximum(a, b);
  else
    return minimum(a, b);
}

template <Reducer R, class T>
constexpr T identityOf() {
  using Limits = std::numeric_limits<T>;
  if constexpr (R == Reducer::Maximum)
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  else if constexpr (R == Reducer::Minimum)
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  else
    return T(R == Reducer::Product);
}

/// A long row is reduced in pieces of this length, which bounds the rounding error.
inline constexpr int64_t kPiece = 4096;

/// Reduces a row in several lanes at once, which is what lets the compiler use vectors.
template <Reducer R, class T>
[[gnu::always_inline]] inline T reduceRow(const T* row, int64_t length) {
  T total = identityOf<R, T>();
  int64_t done = 0;
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int kLanes = 64 / sizeof(T);
    if (length >= kLanes) {
      using Lanes [[gnu::vector_size(64), gnu::aligned(sizeof(T))]] = T;
      Lanes lanes = *reinterpret_cast<const Lanes*>(row);
      for (done = kLanes; done + kLanes <= length; done += kLanes) {
        Lanes next = *reinterpret_cast<const Lanes*>(row + done);
        if constexpr (R == Reducer::Sum)
          lanes += next;
        else if constexpr (R == Reducer::Product)
          lanes *= next;
        else
          // NOLINTNEXTLINE(misc-redundant-expression): std::isnan takes no vectors.
          lanes = ((R == Reducer::Maximum ? lanes < next : next < lanes) | (next != next)) ? next : lanes;
      }
      T parts[kLanes];
      *reinterpret_cast<Lanes*>(parts) = lanes;
#pragma unroll
      for (int width = kLanes / 2; width > 0; width /= 2)
#pragma unroll
        for (int lane = 0; lane < width; ++lane)
          parts[lane] = combine<R>(parts[lane], parts[lane + width]);
      total = parts[0];
    }
  }
#pragma clang loop unroll(disable)
  for (; done < length; ++done)
    total = combine<R>(total, row[done]);
  return total;
}

/// The sum of a row of floats of any length.
template <class T>
[[gnu::always_inline]] inline T sumOfRow(const T* row, int64_t length) {
  double total = 0;
  for (int64_t done = 0; done < length; done += kPiece)
    total += reduceRow<Reducer::Sum>(row + done, std::min(kPiece, length - done));
  return static_cast<T>(total);
}

/// Reduces the axes whose bits are set in `axes`, into a tensor of the given shape. The dtype is a wide
/// number or bool.
Tensor reduceAxes(Reducer reducer, const Tensor& input, uint32_t axes, const Shape& shape);

} // namespace tensorspool::runtime
