// A decoder multiplies a few rows by large weights, as fast as memory gives those. Weights that were trained
// or stored in 16 bits fit in 16 bits again without any loss, and are then read in half the time.
#include "Routines.h"
#include "tensorspool/runtime/Tensor.h"
#include "tensorspool/runtime/Threads.h"

namespace tensorspool::runtime {

using namespace products;

namespace {

/// The copy is in panels of this many columns, which are read in blocks of that many rows.
constexpr int64_t kWidth = 128, kDepth = 32;

struct HalfWeights final : Object {
  HalfWeights(DType dtype, int64_t k, int64_t n)
      : panels(dtype, {divideUp(n, kWidth), k, kWidth}), k(k), n(n) {}

  uint16_t* at(int64_t panel, int64_t row) const {
    return panels.data<uint16_t>() + (panel * k + row) * kWidth;
  }

  Tensor panels;
  const int64_t k, n;
};

/// False if an element does not fit.
bool copyBlock(int64_t rows, int64_t columns, const MatrixView<float>& b, DType dtype, uint16_t* to) {
  alignas(64) float block[kDepth * kWidth];
  if (columns < kWidth)
    std::fill_n(block, rows * kWidth, 0);
  instructionSet()->floats.copy(rows, columns, b, block, kWidth);
  return instructionSet()->halve(rows * kWidth, block, dtype, to);
}

Ref<Object> packAs(DType dtype, int64_t k, int64_t n, const MatrixView<float>& b) {
  // Nearly all other weights fail here.
  if (uint16_t first[kWidth]; !copyBlock(1, std::min(n, kWidth), b, dtype, first))
    return {};
  Ref<HalfWeights> weights = make<HalfWeights>(dtype, k, n);
  std::atomic<bool> fits = true;
  parallelFor(weights->panels.dim(0), k * kWidth / 2, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel)
      for (int64_t row = 0, column = panel * kWidth; row < k && fits; row += kDepth)
        if (!copyBlock(std::min(kDepth, k - row), std::min(kWidth, n - column), from(b, row, column), dtype,
                       weights->at(panel, row)))
          fits = false;
  });
  return fits ? Ref<Object>(std::move(weights)) : Ref<Object>();
}

void multiplyPanel(int64_t m, MatrixView<float> a, const HalfWeights& b, int64_t panel, float* c,
                   int64_t cRowStride, bool accumulate) {
  alignas(64) float sums[kMostRowsByHalves * kWidth];
  for (int64_t row = 0; row < b.k; row += kDepth)
    for (int64_t top = 0; top < m; top += kNarrowRows)
      gemmNarrow(std::min(kNarrowRows, m - top), kWidth, std::min(kDepth, b.k - row), from(a, top, row),
                 {b.panels.dtype(), reinterpret_cast<const std::byte*>(b.at(panel, row)), kWidth, 1},
                 sums + top * kWidth, kWidth, row > 0);
  for (int64_t i = 0, columns = std::min(kWidth, b.n - panel * kWidth); i < m; ++i) {
    float *sum = sums + i * kWidth, *to = c + i * cRowStride + panel * kWidth;
    accumulate ? std::transform(sum, sum + columns, to, to, std::plus()) : std::copy_n(sum, columns, to);
  }
}

} // namespace

Ref<Object> packAsHalves(int64_t k, int64_t n, MatrixView<float> b) {
  if (instructionSet() == &kBaseline || k == 0 || n == 0) // It converts one number at a time.
    return {};
  Ref<Object> packed = packAs(DType::BFloat16, k, n, b);
  return packed ? packed : packAs(DType::Float16, k, n, b);
}

bool gemmByHalves(int64_t m, MatrixView<float> a, const Object& packed, float* c, int64_t cRowStride,
                  bool accumulate) {
  if (typeid(packed) != typeid(HalfWeights))
    return false;
  const auto& b = static_cast<const HalfWeights&>(packed);
  parallelFor(b.panels.dim(0), (m + 4) * b.k * kWidth / 16, [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel)
      for (int64_t top = 0; top < m; top += kMostRowsByHalves)
        multiplyPanel(std::min(kMostRowsByHalves, m - top), from(a, top, 0), b, panel, c + top * cRowStride,
                      cRowStride, accumulate);
  });
  return true;
}

} // namespace tensorspool::runtime
