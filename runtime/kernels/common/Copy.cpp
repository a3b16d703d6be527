#include "Copy.h"

#include "Inputs.h"
#include "tensorspool/runtime/Threads.h"

namespace tensorspool::runtime {
namespace {

using Axis = StridedCopy::Axis;

/// A transposing copy reads this many rows side by side, so that their cache lines are used up.
constexpr int64_t kTile = 16;
constexpr int64_t kSmallestViewBytes = 1024;
constexpr int64_t kSmallestSharedBytes = 256 << 10;

/// Copies the two innermost axes, whose strides are in bytes, in cells of `bytes`.
using PlaneCopy = void (*)(Axis outer, Axis inner, int64_t bytes, std::byte* to, const std::byte* from);

/// Transposes a square whose rows are a cache line long. Each line is read or written at once, since lines
/// that lie a power of two apart push each other out of the cache.
template <class Cell>
void transposeSquare(std::byte* to, int64_t toStride, const std::byte* from, int64_t fromStride) {
  constexpr int kSide = 64 / sizeof(Cell), kLanes = 16 / sizeof(Cell);
  using Lanes [[gnu::vector_size(16)]] = Cell;
  Lanes square[kSide][4];
  for (int band = 0; band < 4; ++band)
#pragma clang loop unroll(full)
    for (int part = 0; part < 4; ++part) {
      Lanes rows[kLanes];
#pragma clang loop unroll(full)
      for (int row = 0; row < kLanes; ++row)
        std::memcpy(&rows[row], from + (band * kLanes + row) * fromStride + part * 16, 16);
      if constexpr (kLanes == 2) {
        square[2 * part][band] = __builtin_shufflevector(rows[0], rows[1], 0, 2);
        square[2 * part + 1][band] = __builtin_shufflevector(rows[0], rows[1], 1, 3);
      } else {
        auto low = [](Lanes a, Lanes b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
        auto high = [](Lanes a, Lanes b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
        square[4 * part][band] = low(low(rows[0], rows[2]), low(rows[1], rows[3]));
        square[4 * part + 1][band] = high(low(rows[0], rows[2]), low(rows[1], rows[3]));
        square[4 * part + 2][band] = low(high(rows[0], rows[2]), high(rows[1], rows[3]));
        square[4 * part + 3][band] = high(high(rows[0], rows[2]), high(rows[1], rows[3]));
      }
    }
  for (int row = 0; row < kSide; ++row)
    std::memcpy(to + row * toStride, square[row], 64);
}

template <int64_t Bytes>
void copyPlane(Axis outer, Axis inner, int64_t, std::byte* __restrict to, const std::byte* __restrict from) {
  if (inner.toStride == Bytes && inner.fromStride == 0) {
    for (int64_t row = 0; row < outer.extent; ++row, to += outer.toStride, from += outer.fromStride)
      for (int64_t column = 0; column < inner.extent; ++column)
        std::memcpy(to + column * Bytes, from, Bytes);
    return;
  }
  if constexpr (Bytes == 4 || Bytes == 8) {
    constexpr int64_t kSide = 64 / Bytes;
    if (outer.fromStride == Bytes && inner.toStride == Bytes &&
        std::min(outer.extent, inner.extent) >= kSide) {
      // The last square of each side overlaps the one before it.
      for (int64_t left = 0; left < inner.extent; left += 4 * kSide)
        for (int64_t i = 0; i < outer.extent; i += kSide)
          for (int64_t j = left; j < std::min(left + 4 * kSide, inner.extent); j += kSide) {
            int64_t row = std::min(i, outer.extent - kSide), column = std::min(j, inner.extent - kSide);
            transposeSquare<std::conditional_t<Bytes == 4, uint32_t, uint64_t>>(
                to + row * outer.toStride + column * Bytes, outer.toStride,
                from + column * inner.fromStride + row * Bytes, inner.fromStride);
          }
      return;
    }
  }
  int64_t tile = outer.fromStride == Bytes ? kTile : inner.extent;
  for (int64_t first = 0; first < inner.extent; first += tile) {
    int64_t last = std::min(first + tile, inner.extent);
    for (int64_t row = 0; row < outer.extent; ++row)
      for (int64_t column = first; column < last; ++column)
        std::memcpy(to + row * outer.toStride + column * inner.toStride,
                    from + row * outer.fromStride + column * inner.fromStride, Bytes);
  }
}

template <DType Unit>
void copyPlaneOfRuns(Axis outer, Axis inner, int64_t bytes, std::byte* to, const std::byte* from) {
  for (int64_t row = 0; row < outer.extent; ++row, to += outer.toStride, from += outer.fromStride)
    for (int64_t column = 0; column < inner.extent; ++column)
      if constexpr (holdsObjects(Unit))
        copyElements(Unit, to + column * inner.toStride, from + column * inner.fromStride,
                     bytes / sizeOf(Unit));
      else
        std::memcpy(to + column * inner.toStride, from + column * inner.fromStride, bytes);
}

PlaneCopy planeCopyFor(DType dtype, int64_t bytes) {
  if (holdsObjects(dtype))
    return copyPlaneOfRuns<DType::Variant>;
  switch (bytes) {
  case 1:
    return copyPlane<1>;
  case 2:
    return copyPlane<2>;
  case 4:
    return copyPlane<4>;
  case 8:
    return copyPlane<8>;
  case 16:
    return copyPlane<16>;
  default:
    return copyPlaneOfRuns<DType::UInt8>;
  }
}

void copyPlanes(std::span<const Axis> axes, PlaneCopy copy, int64_t bytes, std::byte* to,
                const std::byte* from) {
  if (axes.size() == 2)
    return copy(axes[0], axes[1], bytes, to, from);
  for (int64_t index = 0; index < axes[0].extent; ++index)
    copyPlanes(axes.subspan(1), copy, bytes, to + index * axes[0].toStride,
               from + index * axes[0].fromStride);
}

} // namespace

StridedCopy& StridedCopy::axis(int64_t extent, int64_t toStride, int64_t fromStride) {
  isEmpty_ |= extent == 0;
  if (extent == 1)
    return *this;
  Axis* outer = rank_ > 0 ? &axes_[rank_ - 1] : nullptr;
  if (outer && outer->toStride == extent * toStride && outer->fromStride == extent * fromStride)
    *outer = {outer->extent * extent, toStride, fromStride};
  else
    axes_[rank_++] = {extent, toStride, fromStride};
  return *this;
}

StridedCopy& StridedCopy::axes(const Shape& extents, const Shape& toStrides, const Shape& fromStrides) {
  for (int index = 0; index < extents.rank(); ++index)
    axis(extents[index], toStrides[index], fromStrides[index]);
  return *this;
}

void StridedCopy::run(DType dtype, void* to, const void* from) const {
  if (isEmpty_)
    return;
  if (isContiguous())
    return copyElements(dtype, to, from, rank_ ? axes_[0].extent : 1);
  int64_t size = sizeOf(dtype), cellBytes = size;
  int rank = rank_;
  if (axes_[rank - 1].toStride == 1 && axes_[rank - 1].fromStride == 1)
    cellBytes *= axes_[--rank].extent;

  std::array<Axis, 2 * kMaxRank> axes;
  int count = 0;
  if (rank == 1)
    axes[count++] = {1, 0, 0};
  for (int index = 0; index < rank; ++index)
    axes[count++] = {axes_[index].extent, axes_[index].toStride * size, axes_[index].fromStride * size};
  // The axis along which the source is consecutive belongs in the plane.
  for (int index = 0; index < count - 2; ++index)
    if (axes[index].fromStride == cellBytes)
      std::swap(axes[index], axes[count - 2]);
  // Threads share the outermost axis, in whole tiles.
  int64_t cells = 1;
  for (int index = 0; index < count; ++index)
    cells *= axes[index].extent;
  int shared = axes[0].extent > 1 ? 0 : 1;
  Axis whole = axes[shared];
  int64_t unit = shared >= count - 2 && cellBytes < 64 ? kTile : 1,
          units = std::max<int64_t>(1, whole.extent / unit);
  auto copyPart = [&](int64_t begin, int64_t end) {
    std::array<Axis, 2 * kMaxRank> part;
    std::copy_n(axes.begin(), count, part.begin());
    part[shared].extent = (end == units ? whole.extent : end * unit) - begin * unit;
    copyPlanes({part.data(), static_cast<size_t>(count)}, planeCopyFor(dtype, cellBytes), cellBytes,
               static_cast<std::byte*>(to) + begin * unit * whole.toStride,
               static_cast<const std::byte*>(from) + begin * unit * whole.fromStride);
  };
  if (holdsObjects(dtype) || whole.toStride == 0 || cells * cellBytes < kSmallestSharedBytes)
    copyPart(0, units);
  else
    parallelFor(units, cells * cellBytes / units / 4, copyPart);
}

void RowCopy::gather(void* to, int64_t toRow, const void* from, std::span<const int64_t> rows) const {
  auto withSize = [&]<size_t Bytes>() {
    std::byte* next = static_cast<std::byte*>(to) + toRow * Bytes;
    for (int64_t row : rows)
      std::memcpy(std::exchange(next, next + Bytes), static_cast<const std::byte*>(from) + row * Bytes,
                  Bytes);
  };
  if (plainBytes_ == 4)
    return withSize.operator()<4>();
  if (plainBytes_ == 8)
    return withSize.operator()<8>();
  for (int64_t row : rows)
    (*this)(to, toRow++, from, row);
}

Shape stridesOf(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

std::optional<Shape> broadcastStrides(const Shape& from, const Shape& to) {
  int added = to.rank() - from.rank();
  if (added < 0)
    return std::nullopt;
  Shape own = stridesOf(from), strides = to;
  for (int axis = 0; axis < to.rank(); ++axis) {
    int64_t dim = axis < added ? 1 : from[axis - added];
    if (dim != 1 && dim != to[axis])
      return std::nullopt;
    strides[axis] = dim == 1 ? 0 : own[axis - added];
  }
  return strides;
}

Tensor filled(const Shape& shape, const Tensor& value) {
  Tensor result(value.dtype(), shape);
  StridedCopy().axis(result.size(), 1, 0).run(value.dtype(), result.data(), value.data());
  return result;
}

Tensor partOf(const Tensor& whole, const Shape& shape, int64_t offset) {
  int64_t size = sizeFromAxis(shape, 0);
  if (size * sizeOf(whole.dtype()) >= kSmallestViewBytes || (size > 0 && size == whole.size()))
    return whole.view(shape, offset);
  if (holdsObjects(whole.dtype()) && shape.rank() == 0)
    return Tensor::ofObject(whole.dtype(), Ref<Object>::share(whole.data<Object*>()[offset]));
  Tensor part(whole.dtype(), shape);
  copyElements(whole.dtype(), part.data(), addressOf(whole, offset), size);
  return part;
}

Tensor selected(const Tensor& whole, const Shape& shape, const Shape& strides, int64_t offset) {
  if (shape.size() == 0)
    return Tensor(whole.dtype(), shape);
  StridedCopy copy;
  copy.axes(shape, stridesOf(shape), strides);
  if (copy.isContiguous())
    return partOf(whole, shape, offset);
  Tensor result(whole.dtype(), shape);
  copy.run(whole.dtype(), result.data(), addressOf(whole, offset));
  return result;
}

Tensor transposed(const Tensor& tensor, const Shape& order) {
  Shape own = stridesOf(tensor.shape()), shape, strides;
  for (int64_t axis : order) {
    shape.append(tensor.dim(axis));
    strides.append(own[axis]);
  }
  return selected(tensor, shape, strides);
}

Tensor sliceAlong(const Tensor& whole, int axis, int64_t start, int64_t width, const Shape& shape) {
  int64_t outer = sizeOfAxes(whole.shape(), 0, axis), inner = sizeFromAxis(whole.shape(), axis + 1);
  if (outer == 1)
    return partOf(whole, shape, start * inner);
  Tensor result(whole.dtype(), shape);
  StridedCopy()
      .axis(outer, width * inner, whole.dim(axis) * inner)
      .axis(width * inner, 1, 1)
      .run(whole.dtype(), result.data(), addressOf(whole, start * inner));
  return result;
}

} // namespace tensorspool::runtime
