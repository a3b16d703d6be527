// One run of a loop, from which any part of its tapes can be had.
//
//     steps        0                                                                 n
//     chunks       [==]                                      [==][==][==][==][==][==]
//     checkpoints      |            |        |      |     |    |       |       |
//
// The tapes are made in chunks, of which the latest are kept while they fit. The others are made again from
// the checkpoint before them. Checkpoints start once the tapes have overflowed, but for one after the first
// chunk. That chunk always stays, so that a short loop never has to copy its state.
//
// Where checkpoints do not fit either, they are thinned by the levels of Wang, Moin and Iaccarino (2009),
// which need no knowledge of n. Making a chunk again then sets checkpoints of its own in the same way.
#pragma once

#include "Budget.h"
#include "Run.h"

#include <deque>

namespace tensorspool::runtime {

/// Its callers hold the budget's mutex.
class History {
public:
  struct Chunk {
    int64_t firstStep = 0, endStep = 0, bytes = 0;
    /// A list for each of the loop's tapes.
    std::vector<Tensor> tapes;
  };

  History(Ref<Loop> loop, std::shared_ptr<Nest> nest, std::vector<Tensor> captures);
  History(const History&) = delete;
  ~History();

  /// Runs the loop to its end, and leaves its results in `variables`. Returns false if they include the
  /// tapes, which is when one chunk held them. Otherwise each tape is left as it began.
  bool record(std::vector<Tensor>& variables, Journal::Place& place, bool repeats, const RunOptions& options);
  /// Good until the next call.
  const Chunk& chunkEndingAt(int64_t step);

  Budget& budget() const { return *nest_->budget; }
  int64_t stepCount() const { return stepCount_; }
  int64_t lengthOf(size_t tape) const { return lengths_[tape]; }
  int64_t bytes() const { return tapeBytes_ + stateBytes_; }

  /// Of the checkpoints that could be dropped.
  int64_t spareStateBytes() const { return checkpoints_.empty() ? 0 : stateBytes_ - checkpoints_[0].bytes; }
  /// These return whether there was one to drop.
  bool dropOldestChunk();
  bool dropCheckpoint();

private:
  /// A loop between two steps.
  struct Position {
    int64_t step;
    std::vector<Tensor>& variables;
    Journal::Place& place;
  };
  struct Checkpoint {
    int64_t step, level, bytes;
    std::vector<Tensor> variables;
    Journal::Place place;
  };
  struct Pass {
    bool repeats;      ///< Effects have happened already.
    bool skipsOutputs; ///< Only the tapes are wanted.
    RunOptions options;
  };

  /// Runs up to `mostSteps` steps, and about `room` bytes of tape. Sets `ended` if the loop did.
  Chunk runChunk(Position& at, int64_t mostSteps, int64_t room, const Pass& pass, bool& ended);
  void keep(Chunk chunk);
  void setCheckpointIfDue(const Position& at);
  void setCheckpoint(const Position& at);
  void requireRoom() const;
  void eraseChunk(size_t index);
  void eraseCheckpoint(size_t index);
  /// Lets go of all that serves only steps from this one on.
  void forgetFrom(int64_t step);
  void repeatUpTo(int64_t step);

  Ref<Loop> loop_;
  std::shared_ptr<Nest> nest_;
  std::vector<Tensor> captures_;
  std::list<History*>::iterator registration_;

  std::deque<Chunk> chunks_;
  std::vector<Checkpoint> checkpoints_;
  int64_t tapeBytes_ = 0, stateBytes_ = 0;
  int64_t stepCount_ = 0;
  std::vector<int64_t> lengths_;

  bool hasOverflowed_ = false;
  /// The end of the chunk that the tapes are being popped from, which must stay.
  int64_t endInUse_ = -1;
  /// The tape since the last checkpoint, and how much of it the next one is due at.
  int64_t gap_ = 0, dueGap_ = 0;
  int64_t largestState_ = 0, largestStep_ = 0;
};

} // namespace tensorspool::runtime
