#pragma once

#include "tensorspool/runtime/Cores.h"
#include "tensorspool/runtime/Shape.h"
#include "tensorspool/runtime/Threads.h"

#include <algorithm>

namespace tensorspool::runtime {

/// How many items TensorFlow gives a thread at a time. Each such block starts at its own place in the
/// generator, so the samples depend on this.
inline int64_t itemsPerShard(int64_t items, int64_t cyclesPerItem) {
  constexpr double kFewestSharedCycles = 210'000;
  constexpr int64_t kFewestBlockCycles = 40'000, kBlocksPerThread = 4;
  int64_t threads = nominalThreadCount();
  if (threads == 1 || static_cast<double>(items) * cyclesPerItem < kFewestSharedCycles)
    return items;
  int64_t smallest =
      std::clamp(kFewestBlockCycles / cyclesPerItem, divideUp(items, kBlocksPerThread * threads), items);
  // Blocks up to twice as large are preferred if they keep the threads about as busy.
  auto busyShare = [&](int64_t size) {
    int64_t blocks = divideUp(items, size);
    return static_cast<double>(blocks) / (divideUp(blocks, threads) * threads);
  };
  int64_t chosen = smallest;
  double best = busyShare(smallest);
  for (int64_t size = smallest; best < 1 && size < items;) {
    size = divideUp(items, divideUp(items, size) - 1);
    if (size > 2 * smallest)
      break;
    if (busyShare(size) + 0.01 >= best)
      chosen = size;
    best = std::max(best, busyShare(size));
  }
  return chosen;
}

} // namespace tensorspool::runtime
