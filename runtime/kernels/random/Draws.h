// Single samples from a generator's words, for the distributions that are built on them.
#pragma once

#include "Distributions.h"
#include "common/Dispatch.h"

#include <cmath>
#include <numbers>

namespace tensorspool::runtime {

template <class T>
inline constexpr int kWordsFor = sizeof(T) == 8 ? 2 : 1;
/// The type that a sample of T is computed in.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 8, double, float>;

/// Random bits as the fraction of a number in [1, 2), less one.
template <class T>
T uniformOf(const uint32_t* words) {
  if constexpr (std::is_same_v<T, double>)
    return uniformDoubleOf(words);
  else if constexpr (std::is_same_v<T, float>)
    return uniformFloatOf(words[0]);
  else if constexpr (std::is_same_v<T, Float16>)
    return static_cast<T>((words[0] & 0x3ff) * 0x1p-10F);
  else
    return static_cast<T>((words[0] & 0x7f) * 0x1p-7F);
}

/// The Box-Muller transform.
template <class T>
std::array<T, 2> normalPairOf(const uint32_t* words) {
  T radius = std::sqrt(-2 * std::log(std::max(uniformOf<T>(words), T(1e-7))));
  auto angle = static_cast<T>(2 * std::numbers::pi * uniformOf<T>(words + kWordsFor<T>));
  return {std::sin(angle) * radius, std::cos(angle) * radius};
}

/// Doubles for the rejection samplers. Each kind takes a block at a time, and hands out its second value
/// first.
class Draws {
public:
  explicit Draws(Philox generator) : generator_(generator) {}
  double uniform() {
    return take(uniforms_, [](const uint32_t* words) {
      return std::array{uniformOf<double>(words), uniformOf<double>(words + 2)};
    });
  }
  double normal() { return take(normals_, normalPairOf<double>); }

private:
  double take(std::optional<double>& spare, std::array<double, 2> (*pairOf)(const uint32_t*)) {
    if (spare)
      return *std::exchange(spare, std::nullopt);
    std::array<double, 2> pair = pairOf(generator_.next().data());
    spare = pair[0];
    return pair[1];
  }
  Philox generator_;
  std::optional<double> uniforms_, normals_;
};

} // namespace tensorspool::runtime
