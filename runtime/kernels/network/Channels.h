// The channels of a pixel are too few for the compiler's own vector loops, with their preludes, to pay.
#pragma once

#include <cstdint>

namespace tensorspool::runtime {

/// Covers [0, count) with calls of `body.operator()<Lanes>(first)`, for the widest vectors that fit.
template <class T, bool SeveralAtOnce = true, class Body>
[[gnu::always_inline]] inline void inVectors(int64_t count, const Body& body) {
  constexpr int kLanes = 32 / sizeof(T);
  int64_t first = 0;
  auto sweep = [&]<int Lanes>() __attribute__((always_inline)) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (; first + Lanes <= count; first += Lanes) [[clang::always_inline]]
      body.template operator()<Lanes>(first);
  };
  if constexpr (SeveralAtOnce)
    sweep.template operator()<4 * kLanes>();
  sweep.template operator()<kLanes>();
  sweep.template operator()<kLanes / 2>();
  sweep.template operator()<1>();
}

template <class T, int Lanes>
using Channels [[clang::ext_vector_type(Lanes)]] = T;

/// Neighbours in memory at any alignment, as one vector.
template <class T, int Lanes>
struct [[gnu::packed, gnu::may_alias]] StoredChannels {
  Channels<T, Lanes> all;
};

template <int Lanes, class T>
[[gnu::always_inline]] inline StoredChannels<T, Lanes>& channelsAt(T* first) {
  return *reinterpret_cast<StoredChannels<T, Lanes>*>(first);
}

} // namespace tensorspool::runtime
