#include "Philox.h"

#include <cstring>

namespace tensorspool::runtime {
namespace {

constexpr uint64_t kLow = 0xffffffff;
constexpr int kLanes = 8;
using Lanes = uint64_t __attribute__((vector_size(8 * kLanes)));

/// Each word lives in the low half of 64 bits, which is where vector units multiply. The high halves are
/// rubbish.
template <class Word>
[[gnu::always_inline]] inline void encrypt(Word (&x)[4], uint64_t key) {
  uint32_t key0 = key, key1 = key >> 32;
#pragma clang loop unroll(full)
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    Word first = (x[0] & kLow) * 0xD2511F53, second = (x[2] & kLow) * 0xCD9E8D57;
    x[0] = second >> 32 ^ x[1] ^ key0;
    x[1] = second;
    x[2] = first >> 32 ^ x[3] ^ key1;
    x[3] = first;
  }
}

/// Fills `batches` times kLanes blocks, among which only the counter's lowest word changes.
#if defined(__x86_64__)
[[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#endif
void fillBatches(uint64_t key, uint64_t low, uint64_t high, uint32_t* words, int64_t batches) {
  for (int64_t batch = 0; batch < batches; ++batch, low += kLanes, words += 4 * kLanes) {
    Lanes zero = {};
    Lanes x[4] = {Lanes{0, 1, 2, 3, 4, 5, 6, 7} + low, zero + (low >> 32), zero + high, zero + (high >> 32)};
    encrypt(x, key);
    Lanes front = (x[0] & kLow) | x[1] << 32, back = (x[2] & kLow) | x[3] << 32;
    Lanes blocks[2] = {__builtin_shufflevector(front, back, 0, 8, 1, 9, 2, 10, 3, 11),
                       __builtin_shufflevector(front, back, 4, 12, 5, 13, 6, 14, 7, 15)};
    std::memcpy(words, blocks, sizeof blocks);
  }
}

} // namespace

Philox::Block Philox::next() {
  uint64_t low = counter, high = counter >> 64;
  uint64_t x[4] = {low, low >> 32, high, high >> 32};
  encrypt(x, key);
  ++counter;
  return {uint32_t(x[0]), uint32_t(x[1]), uint32_t(x[2]), uint32_t(x[3])};
}

void Philox::fill(uint32_t* words, int64_t count) {
  int64_t done = 0;
  if (count >= kLanes && (static_cast<uint64_t>(counter) & kLow) + count <= kLow) {
    fillBatches(key, counter, counter >> 64, words, count / kLanes);
    done = count / kLanes * kLanes;
    counter += done;
  }
  for (; done < count; ++done)
    std::memcpy(words + 4 * done, next().data(), sizeof(Block));
}

} // namespace tensorspool::runtime
