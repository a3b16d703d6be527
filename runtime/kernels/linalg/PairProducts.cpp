// Products of bfloat16, whose neighbours along k go through gemmOfPairs() as one 32-bit element.
#include "Products.h"
#include "elementwise/Arithmetic.h"

namespace tensorspool::runtime {
namespace {

/// A matrix of k rows as one of half as many. It is copied to `storage` unless its pairs lie together.
MatrixView<float> inPairs(int64_t k, int64_t n, MatrixView<BFloat16> matrix, Tensor& storage) {
  if (matrix.rowStride == 1 && k % 2 == 0 && matrix.columnStride % 2 == 0 &&
      reinterpret_cast<uintptr_t>(matrix.data) % sizeof(float) == 0)
    return {reinterpret_cast<const float*>(matrix.data), 1, matrix.columnStride / 2};
  int64_t pairs = (k + 1) / 2;
  storage = Tensor(DType::UInt32, {pairs, n});
  parallelFor(pairs, 1 + n / 4, [&](int64_t begin, int64_t end) {
    vectorised<float>([&, n, step = matrix.columnStride] {
      for (int64_t pair = begin; pair < end; ++pair) {
        bool isWhole = 2 * pair + 1 < k;
        const BFloat16 *low = cornerOf(matrix, 2 * pair, 0).data,
                       *high = isWhole ? low + matrix.rowStride : low;
        uint32_t *to = storage.data<uint32_t>() + pair * n, mask = isWhole ? ~0U : 0;
        for (int64_t j = 0; j < n; ++j)
          to[j] = low[j * step].bits | (uint32_t{high[j * step].bits} << 16 & mask);
      }
    });
  });
  return {storage.data<float>(), n, 1};
}

} // namespace

void multiplyBFloat16(int64_t m, int64_t n, int64_t k, MatrixView<BFloat16> a, MatrixView<BFloat16> b,
                      BFloat16* c, int64_t cRowStride) {
  // The sums of a band of rows are rounded while they are in the cache.
  constexpr int64_t kBandRows = 192;
  Tensor copies[2];
  MatrixView<float> left = flipped(inPairs(k, m, flipped(a), copies[0])), right = inPairs(k, n, b, copies[1]);
  int64_t bands = m < 2 * kBandRows ? 1 : m / (2 * kBandRows) * 2;
  parallelFor(bands, m / bands * n * k / 64, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      int64_t top = m * band / bands, rows = m * (band + 1) / bands - top;
      Tensor sums(DType::Float32, {rows, n});
      gemmOfPairs(rows, n, (k + 1) / 2, cornerOf(left, top, 0), right, sums.data<float>(), n);
      for (int64_t row = 0, run = cRowStride == n ? rows : 1; row < rows; row += run)
        convertElements(DType::BFloat16, c + (top + row) * cRowStride, DType::Float32,
                        sums.data<float>() + row * n, run * n);
    }
  });
}

} // namespace tensorspool::runtime
