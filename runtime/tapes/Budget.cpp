#include "Budget.h"

#include "History.h"

namespace tensorspool::runtime {
namespace {

/// Enough steps to make up for what a loop prepares at its start, such as packed weights.
constexpr int64_t kLargestChunk = 16 << 20;

} // namespace

int64_t Budget::chunkSize() const { return std::min(limit / 32, kLargestChunk); }

bool Budget::dropChunk() {
  // A chunk may own the histories of inner loops, so the search ends with it.
  return std::ranges::any_of(histories, &History::dropOldestChunk);
}

bool Budget::dropCheckpoint() {
  auto largest = std::ranges::max_element(histories, {}, &History::spareStateBytes);
  return largest != histories.end() && (*largest)->dropCheckpoint();
}

void Budget::makeRoom(int64_t more) {
  while (stateBytes > (limit - journalBytes) / 2 && dropCheckpoint())
    continue;
  while (used() + more > limit && (dropChunk() || dropCheckpoint()))
    continue;
}

} // namespace tensorspool::runtime
