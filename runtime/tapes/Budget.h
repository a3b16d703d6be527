#pragma once

#include <cstdint>
#include <list>
#include <mutex>

namespace tensorspool::runtime {

class History;

/// The memory that all loops of one call keep for their gradients. Of what the journals leave, checkpoints
/// get up to half, and the latest chunks of tape the rest.
class Budget {
public:
  explicit Budget(int64_t limit) : limit(limit) {}

  /// How much tape a loop makes before it looks at the budget again.
  int64_t chunkSize() const;
  /// The most tape between two checkpoints, which can then be made again in one go.
  int64_t widestGap() const { return (limit - journalBytes) / 8 * 3; }
  int64_t used() const { return tapeBytes + stateBytes + journalBytes; }

  /// Drops the oldest chunks, and checkpoints that matter least, until `more` bytes fit if they can.
  void makeRoom(int64_t more);

  const int64_t limit;
  /// Held while any of the loops runs or changes, since a gradient may be taken on any thread.
  std::recursive_mutex mutex;
  std::list<History*> histories;
  int64_t tapeBytes = 0, stateBytes = 0, journalBytes = 0;

private:
  bool dropChunk();
  bool dropCheckpoint();
};

} // namespace tensorspool::runtime
