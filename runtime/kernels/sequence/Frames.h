#pragma once

#include "common/Compute.h"

namespace tensorspool::runtime {

/// The logits that the CTC ops take, as [time, batch, class], and how many frames each example has.
struct Frames {
  /// `mismatch` is the kind of error for lengths that do not fit the logits.
  Frames(const Tensor& logits, const Tensor& counts, Code mismatch) : lengths(counts) {
    require(logits.rank() == 3, "inputs is not a 3-Tensor");
    require(counts.rank() == 1, "sequence_length is not a vector");
    time = logits.dim(0), batch = logits.dim(1), classes = logits.dim(2);
    require(time > 0, "max_time is 0");
    require(classes > 0, "num_classes must be positive");
    if (lengths.size() != batch)
      fail(mismatch, "len(sequence_length) != batch_size: ", lengths.size(), " vs. ", batch);
    for (int64_t example = 0; example < batch; ++example)
      if (lengths[example] > time)
        fail(mismatch, "sequence_length(", example, ") <= ", time);
  }

  int64_t offsetOf(int64_t frame, int64_t example) const { return (frame * batch + example) * classes; }

  Integers lengths;
  int64_t time, batch, classes;
};

} // namespace tensorspool::runtime
