#include "Budget.h"

#include "History.h"

namespace tensorspool::runtime {
namespace {

/// Enough steps to make up for what a loop prepares at its start, such as packed weights.
constexpr int64_t kLargestChunk = 16 << 20;
/// A program may have many loops.
constexpr int64_t kSmallFirstChunk = 1 << 20;
constexpr int64_t kFirstLimit = 64 << 20, kRecycledBytes = 256 << 20;

} // namespace

Budget::Budget(int64_t limit) : grows(limit == 0), limit(grows ? kFirstLimit : limit) {}

int64_t Budget::firstChunkSize(int64_t usual) const {
  return grows ? std::clamp(2 * usual, kFirstLimit / 8, kRecycledBytes)
               : std::min(chunkSize(), kSmallFirstChunk);
}

bool Budget::isRecycled(int64_t bytes) { return bytes < kRecycledBytes; }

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
  if (grows)
    limit = std::max(limit, 3 * (stateBytes + journalBytes + more));
  while (stateBytes > (limit - journalBytes) / 2 && dropCheckpoint())
    continue;
  while (used() + more > limit && (dropChunk() || (!grows && dropCheckpoint())))
    continue;
}

} // namespace tensorspool::runtime
