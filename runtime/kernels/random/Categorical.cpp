#include "Distributions.h"
#include "Shards.h"
#include "common/Compute.h"
#include "common/Copy.h"
#include "elementwise/Arithmetic.h"
#include "tensorspool/runtime/Threads.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace tensorspool::runtime {
namespace {

/// Turns logits into weights of at most 1. A logit that is not finite gets none.
[[gnu::always_inline]] inline void weigh(std::span<double> logits) {
  double peak = std::numeric_limits<double>::lowest();
  for (double logit : logits)
    if (logit > peak && logit != INFINITY)
      peak = logit;
  for (double& logit : logits) {
    constexpr double kRounder = 0x1.8p52; // Adding it leaves a whole number in the last bits.
    double x = logit - peak, rounded = x * std::numbers::log2e + kRounder;
    double rest = x - (rounded - kRounder) * std::numbers::ln2, series = 1;
#pragma clang loop unroll(full)
    for (int power = 12; power > 0; --power)
      series = 1 + series * (rest * (1.0 / power));
    auto scale = std::bit_cast<double>((std::bit_cast<uint64_t>(rounded) + 1023) << 52);
    logit = x > -708 && x <= 0 ? scale * series : 0;
  }
}

} // namespace

CategoricalStream::CategoricalStream(int64_t rows, int64_t classes, int64_t count)
    : count(count),
      shard(itemsPerShard(rows, 50 * (count * std::log(classes) / std::numbers::ln2 + classes))) {}

void fillCategorical(Tensor& samples, Philox generator, const Tensor& logits) {
  if (samples.size() == 0)
    return;
  int64_t rows = logits.dim(0), classes = logits.dim(1), count = samples.dim(1);
  CategoricalStream places(rows, classes, count);
  int64_t block = places.shard;
  parallelFor(divideUp(rows, block), block * (8 * classes + 50 * count), [&](int64_t begin, int64_t end) {
    Tensor buffer(DType::Float64, {classes});
    std::span<double> sums = buffer.elements<double>();
    WordStream stream(generator);
    for (int64_t row = begin * block; row < std::min(end * block, rows); ++row) {
      if (row % block == 0)
        stream = WordStream(generator.skipped(places.blocksBefore(row)));
      convertElements(DType::Float64, sums.data(), logits.dtype(), addressOf(logits, row * classes), classes);
      vectorised<double>([&] { weigh(sums); });
      std::partial_sum(sums.begin(), sums.end(), sums.begin());
      for (int64_t index = row * count; index < (row + 1) * count; ++index) {
        uint32_t words[2] = {stream.next(), stream.next()};
        int64_t drawn = std::ranges::upper_bound(sums, uniformDoubleOf(words) * sums.back()) - sums.begin();
        dispatch<kIndices>(samples.dtype(), [&]<class T>() { samples.data<T>()[index] = drawn; });
      }
    }
  });
}

} // namespace tensorspool::runtime
