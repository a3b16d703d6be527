#pragma once

#include "tensorspool/TensorFlow/Source.h"
#include "tensorspool/TensorFlow/Xla/Plan.h"
#include "tensorspool/TensorFlow/Xla/Recent.h"

#include <mutex>

namespace tensorspool::interop {

using SharedPlan = std::shared_ptr<const Plan>;

/// The plans for arguments of one set of shapes, on a CPU or off it.
class Specialization {
public:
  /// `recalls` takes up the capacities that an earlier process has learnt, and leaves new ones for the next.
  Specialization(const Source& source, xla::Signature signature, bool wholeLoops, bool recalls);

  SharedPlan plan(const xla::Guesses& guesses);
  /// What last led to a result, and where the next call starts.
  SharedPlan latest() const;
  void settleOn(const SharedPlan& plan);
  /// Like the latest plan, but no guess at a size is below this one. Null if a buffer would be too large.
  SharedPlan roomier(int64_t least);

  /// Whether to ask XLA for one kernel per loop. That ends when it first declines.
  std::atomic<bool> wholeLoops;

private:
  std::unique_ptr<mlir::MLIRContext> context_ = makeContext();
  xla::Bufferizer bufferizer_;
  /// Of the note on disk; empty for none.
  std::string subject_;
  mutable std::mutex mutex_;
  Recent<std::pair<xla::Guesses, bool>, SharedPlan> plans_;
  SharedPlan latest_;
};

} // namespace tensorspool::interop
