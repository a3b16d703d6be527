// The transform's logarithm, sine and cosine have narrow domains, so short series do, and they vectorise.
#include "Distributions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace tensorspool::runtime {
namespace {

/// For a positive, normal x.
[[gnu::always_inline]] inline float logarithm(float x) {
  int32_t twos = (std::bit_cast<int32_t>(x) - std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  float mantissa = std::bit_cast<float>(std::bit_cast<int32_t>(x) - (twos << 23));
  float z = (mantissa - 1) / (mantissa + 1), square = z * z;
  float series = 2.F / 3 + square * (2.F / 5 + square * (2.F / 7 + square * (2.F / 9)));
  return twos * std::numbers::ln2_v<float> + (2 * z + z * square * series);
}

[[gnu::always_inline]] inline void transform(const uint32_t* words, float* pair) {
  float radius = std::sqrt(-2 * logarithm(std::max(uniformFloatOf(words[0]), 1e-7F)));
  // TensorFlow rounds the angle to a float before it takes the sine.
  auto angle = static_cast<float>(2 * std::numbers::pi * uniformFloatOf(words[1]));
  auto quarters =
      static_cast<int32_t>(uniformFloatOf(words[1]) * 4 + 0.5F); // NOLINT(bugprone-incorrect-roundings)
  float turns = quarters, r = angle - turns * 0x1.921fp0F - turns * 0x1.6a88p-17F - turns * 0x1.0b4612p-34F;
  float s = r * r;
  float sine = r + r * s * (-1.F / 6 + s * (1.F / 120 + s * (-1.F / 5040 + s * (1.F / 362880))));
  float cosine = 1 + s * (-1.F / 2 + s * (1.F / 24 + s * (-1.F / 720 + s * (1.F / 40320))));
  pair[0] = (quarters & 1 ? cosine : sine) * (quarters & 2 ? -radius : radius);
  pair[1] = (quarters & 1 ? sine : cosine) * ((quarters + 1) & 2 ? -radius : radius);
}

#if defined(__x86_64__)
[[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#endif
void transformAll(const uint32_t* __restrict words, float* __restrict samples, int64_t count) {
  for (int64_t pair = 0; pair < count / 2; ++pair)
    transform(words + 2 * pair, samples + 2 * pair);
  if (count % 2) {
    float last[2];
    transform(words + count - 1, last);
    samples[count - 1] = last[0];
  }
}

} // namespace

void normalsOf(const uint32_t* words, float* samples, int64_t count) { transformAll(words, samples, count); }

} // namespace tensorspool::runtime
