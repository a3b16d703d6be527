#pragma once

#include <cstdint>
#include <list>
#include <mutex>

namespace tensorspool::runtime {

class History;

/// The memory that all loops of one call keep for their gradients. Of what the journals leave, checkpoints
/// get up to half, and the latest chunks of tape the rest.
///
/// Without a limit of the user's it serves speed alone, as memory that the process has not touched yet costs
/// more than repeating steps once. It then grows wherever it would cause an error or a second repetition.
class Budget {
public:
  /// 0 for no limit.
  explicit Budget(int64_t limit);

  /// The first chunk is never dropped. `usual` is the most that earlier runs of the loop are known to have
  /// fitted in.
  int64_t firstChunkSize(int64_t usual) const;
  /// Whether tapes of this size can stay in the allocator's hands from one call to the next.
  static bool isRecycled(int64_t bytes);

  /// How much tape a loop makes before it looks at the budget again.
  int64_t chunkSize() const;
  /// The most tape between two checkpoints, which can then be made again in one go.
  int64_t widestGap() const { return (limit - journalBytes) / 8 * 3; }
  int64_t used() const { return tapeBytes + stateBytes + journalBytes; }

  /// Drops the oldest chunks, and checkpoints that matter least, until `more` bytes fit if they can.
  void makeRoom(int64_t more);

  const bool grows;
  int64_t limit;
  /// Held while any of the loops runs or changes, since a gradient may be taken on any thread.
  std::recursive_mutex mutex;
  std::list<History*> histories;
  int64_t tapeBytes = 0, stateBytes = 0, journalBytes = 0;

private:
  bool dropChunk();
  bool dropCheckpoint();
};

} // namespace tensorspool::runtime
