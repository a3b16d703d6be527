// What generated code must know of TensorFlow's random ops, to draw the numbers that their kernels do.
#pragma once

#include <cstdint>

namespace tensorspool::runtime {

/// TensorFlow's numbers for the algorithms that mean Philox.
inline constexpr int64_t kPhiloxAlgorithm = 1, kAutomaticAlgorithm = 3;
/// Only XLA has this one.
inline constexpr int64_t kThreeFryAlgorithm = 2;
/// How many blocks TensorFlow sets aside for each sample, however few it takes.
inline constexpr uint64_t kBlocksPerSample = 256;

/// Where TensorFlow's categorical samples lie in a generator's stream of float64 numbers. That depends on how
/// it shares the rows among its threads.
struct CategoricalStream {
  CategoricalStream(int64_t rows, int64_t classes, int64_t count);

  /// Blocks of the generator, for the first row of a shard.
  int64_t blocksBefore(int64_t row) const { return row * (count + 3) / 4; }
  int64_t numbersBefore(int64_t row) const {
    return 2 * blocksBefore(row - row % shard) + row % shard * count;
  }

  /// The samples of a row, and the rows of a shard.
  int64_t count, shard;
};

} // namespace tensorspool::runtime
