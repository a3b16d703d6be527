// The Philox 4x32-10 generator (Salmon et al., 2011), laid out as TensorFlow lays it out.
#pragma once

#include "tensorspool/runtime/Draws.h"

#include <array>
#include <cstdint>

namespace tensorspool::runtime {

/// Each value of the counter gives one block of four words.
struct Philox {
  using Block = std::array<uint32_t, 4>;

  Block next();
  /// The next `count` blocks, several at a time.
  void fill(uint32_t* words, int64_t count);
  Philox skipped(uint64_t blocks) const { return {key, counter + blocks}; }

  uint64_t key = 0;
  unsigned __int128 counter = 0;
};

inline unsigned __int128 counterOf(uint64_t low, uint64_t high) {
  return static_cast<unsigned __int128>(high) << 64 | low;
}

/// The state of a tf.random.Generator is a counter of two words, and then a key.
inline Philox generatorIn(const uint64_t* state) { return {state[2], counterOf(state[0], state[1])}; }

inline void skipSamples(uint64_t* state, uint64_t samples) {
  unsigned __int128 counter = counterOf(state[0], state[1]) + samples * kBlocksPerSample;
  state[0] = counter;
  state[1] = counter >> 64;
}

/// A generator's words, one at a time.
class WordStream {
public:
  explicit WordStream(Philox generator) : generator_(generator) {}
  uint32_t next() {
    if (used_ == block_.size()) {
      block_ = generator_.next();
      used_ = 0;
    }
    return block_[used_++];
  }

private:
  Philox generator_;
  Philox::Block block_{};
  unsigned used_ = 4;
};

} // namespace tensorspool::runtime
