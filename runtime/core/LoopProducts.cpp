#include "LoopProducts.h"

#include "tensorspool/runtime/Gemm.h"

#include <cstring>

namespace tensorspool::runtime {
namespace {

/// A row or two read large weights as fast as memory gives them, however they lie. A copy would take as long
/// as dozens of such products.
bool isWorthPacking(const Product& product) {
  constexpr int64_t kFewRows = 3, kLargeWeights = 1 << 20;
  return product.m > kFewRows || product.n * product.k < kLargeWeights ||
         (product.bColumnStride != 1 && (product.bRowStride != 1 || product.aColumnStride != 1));
}

/// Smaller weights stay in the cache, and narrower ones would mostly be padding. Transposing them only to
/// halve them would not pay in a short loop.
bool waitsForWeights(const Product& product) {
  return (product.bColumnStride == 1 || isWorthPacking(product)) && product.m <= kMostRowsByHalves &&
         product.n >= 256 && product.n * product.k >= 1 << 17;
}

/// Keeps the later steps from looking through the weights again.
struct NotHalves final : Object {};

template <class T>
void multiplyAs(Frame& frame, const Product& product) {
  MatrixView<T> a{static_cast<const T*>(product.a), product.aRowStride, product.aColumnStride};
  MatrixView<T> b{static_cast<const T*>(product.b), product.bRowStride, product.bColumnStride};
  auto* c = static_cast<T*>(product.c);
  auto multiplyInPlace = [&] {
    gemm(product.m, product.n, product.k, a, b, c, product.n, product.accumulate != 0);
  };
  if (product.packed < 0)
    return multiplyInPlace();
  Ref<Object>& packed = Layout::ownerOf(frame.slots[product.packed]);
  if constexpr (std::is_same_v<T, float>) {
    if (!packed && waitsForWeights(product))
      packed = packAsHalves(product.k, product.n, b);
    if (packed && gemmByHalves(product.m, a, *packed, c, product.n, product.accumulate != 0))
      return;
  }
  if (!isWorthPacking(product)) {
    if (!packed)
      packed = make<NotHalves>();
    return multiplyInPlace();
  }
  if (!packed || dynamic_cast<NotHalves*>(packed.get()))
    packed = packRight(product.k, product.n, b);
  gemmPacked(product.m, a, *packed, c, product.n, product.accumulate != 0);
}

/// The products of the matrices [first, end).
struct Batch final : Object {
  /// Enough rows for the multiplications, rather than reading b, to take the time.
  static constexpr int64_t kRows = 48;
  Tensor results;
  int64_t first = 0, end = 0;
};

/// The factors of products that have yet to be added to a sum, joined along k.
struct Backlog final : Object {
  /// Enough depth for the multiplications, rather than reading and writing the sum, to take the time.
  static constexpr int64_t kDepth = 128;
  Tensor columnsOfA, rowsOfB;
  int64_t depth = 0;
};

/// Copies `count` lines that are `stride` apart to the rows of `to`, from `first` on.
void copyLines(const Tensor& to, int64_t first, const void* from, int64_t stride, int64_t count) {
  int64_t size = sizeOf(to.dtype()), bytes = to.dim(1) * size;
  for (int64_t line = 0; line < count; ++line)
    std::memcpy(to.data() + (first + line) * bytes,
                static_cast<const std::byte*>(from) + line * stride * size, bytes);
}

} // namespace

void multiply(Frame& frame, const Product& product) {
  product.isDouble ? multiplyAs<double>(frame, product) : multiplyAs<float>(frame, product);
}

void multiplyBatch(Frame& frame, const ProductBatch& batch) {
  std::span axes(reinterpret_cast<const ProductBatch::Axis*>(&batch + 1), batch.rank);
  const Product& first = batch.first;
  int64_t count = 1, size = first.isDouble ? sizeof(double) : sizeof(float);
  for (const auto& axis : axes)
    count *= axis.extent;
  int64_t cycles = 40 + std::max<int64_t>(first.m, 4) * ((first.n * size + 63) / 64) * first.k / 2;
  shareProducts(count, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      int64_t a = 0, b = 0;
      for (int64_t axis = batch.rank - 1, rest = index; rest > 0; rest /= axes[axis--].extent) {
        a += rest % axes[axis].extent * axes[axis].aStride;
        b += rest % axes[axis].extent * axes[axis].bStride;
      }
      Product product = first;
      product.a = static_cast<const std::byte*>(first.a) + a * size;
      product.b = static_cast<const std::byte*>(first.b) + b * size;
      product.c = static_cast<std::byte*>(first.c) + index * first.m * first.n * size;
      multiply(frame, product);
    }
  });
}

const void* multiplyAhead(Frame& frame, Product product, Ref<Object>& kept, int64_t index, int64_t count) {
  DType dtype = product.isDouble ? DType::Float64 : DType::Float32;
  if (!kept)
    kept = make<Batch>();
  auto& batch = static_cast<Batch&>(*kept);
  int64_t rows = product.m;
  if (index < batch.first || index >= batch.end) {
    int64_t steps = std::max<int64_t>(Batch::kRows / std::max<int64_t>(rows, 1), 1);
    if (!batch.results.hasValue())
      batch.results = Tensor(dtype, {std::min(steps, count), rows, product.n});
    batch.first = index - index % steps;
    batch.end = std::min(batch.first + steps, count);
    product.a = static_cast<const std::byte*>(product.a) + batch.first * rows * product.k * sizeOf(dtype);
    product.m = (batch.end - batch.first) * rows;
    product.c = batch.results.data();
    multiply(frame, product);
  }
  return batch.results.data() + (index - batch.first) * rows * product.n * sizeOf(dtype);
}

void multiplyLater(Frame& frame, const Product& product, Ref<Object>& kept) {
  // The backlog is to be no larger than the sum.
  int64_t room =
      std::min(Backlog::kDepth, product.m * product.n / std::max<int64_t>(product.m + product.n, 1));
  if (2 * product.k > room || room == 0 || product.aRowStride != 1 || product.bColumnStride != 1)
    return multiply(frame, product);
  if (!kept) {
    DType dtype = product.isDouble ? DType::Float64 : DType::Float32;
    Ref<Backlog> backlog = make<Backlog>();
    backlog->columnsOfA = Tensor(dtype, {room, product.m});
    backlog->rowsOfB = Tensor(dtype, {room, product.n});
    kept = std::move(backlog);
  }
  auto& backlog = static_cast<Backlog&>(*kept);
  if (backlog.depth + product.k > room)
    finishProducts(frame, kept, product.c);
  copyLines(backlog.columnsOfA, backlog.depth, product.a, product.aColumnStride, product.k);
  copyLines(backlog.rowsOfB, backlog.depth, product.b, product.bRowStride, product.k);
  backlog.depth += product.k;
}

void finishProducts(Frame& frame, const Ref<Object>& kept, void* sum) {
  if (!kept)
    return;
  auto& backlog = static_cast<Backlog&>(*kept);
  const Tensor &a = backlog.columnsOfA, &b = backlog.rowsOfB;
  multiply(frame, {.m = a.dim(1),
                   .n = b.dim(1),
                   .k = std::exchange(backlog.depth, 0),
                   .a = a.data(),
                   .aRowStride = 1,
                   .aColumnStride = a.dim(1),
                   .b = b.data(),
                   .bRowStride = b.dim(1),
                   .bColumnStride = 1,
                   .c = sum,
                   .packed = -1,
                   .accumulate = 1,
                   .isDouble = a.dtype() == DType::Float64});
}

} // namespace tensorspool::runtime
