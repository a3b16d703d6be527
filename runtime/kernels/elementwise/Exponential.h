// Exponentials of float without branches or calls, so that loops over them vectorise.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace tensorspool::runtime {

/// exp(x) = scale (1 + rest), for x <= 0 or NaN. A result too small for a normal number is zero.
struct Exponential {
  explicit Exponential(float x) {
    constexpr float kRounder = 0x1.8p23F; // Adding it leaves a whole number in the last bits.
    float rounded = x * 1.44269504F + kRounder, twos = rounded - kRounder;
    float r = (x - twos * 0x1.62e4p-1F) - twos * 0x1.7f7d1cp-20F;
    float series = 1.F / 5040;
    for (float coefficient : {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2})
      series = series * r + coefficient;
    bool underflows = x < -87.3365F;
    rest = underflows ? 0 : r + r * r * series;
    scale = underflows ? 0 : std::bit_cast<float>((std::bit_cast<uint32_t>(rounded) + 127) << 23);
  }

  float scale, rest;
};

inline float expOfNonPositive(float x) {
  Exponential power(x);
  return power.scale * (1 + power.rest);
}
inline double expOfNonPositive(double x) { return std::exp(x); }

template <class T>
T logistic(T x) {
  T small = expOfNonPositive(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

inline float hyperbolicTangent(float x) {
  Exponential power(-2 * std::abs(x));
  float lessOne = power.scale * power.rest + (power.scale - 1);
  return std::copysign(lessOne / (2 + lessOne), x);
}
template <class T>
T hyperbolicTangent(T x) {
  return std::tanh(x);
}

} // namespace tensorspool::runtime
