#include "Hashing.h"

#include "Texts.h"

#include <farmhash.h>

namespace tensorspool::runtime {
namespace {

constexpr uint64_t kMultiplier = 0xc6a4a7935bd1e995;

uint64_t folded(uint64_t value) { return value ^ value >> 47; }
uint64_t absorb(uint64_t hash, uint64_t word) {
  return (hash ^ folded(word * kMultiplier) * kMultiplier) * kMultiplier;
}
uint64_t finish(uint64_t hash) { return folded(folded(hash) * kMultiplier); }

/// MurmurHash64A, with TensorFlow's seed.
uint64_t oldHash(std::string_view text) {
  uint64_t hash = 0xDECAFCAFFE ^ text.size() * kMultiplier;
  while (!text.empty()) {
    uint64_t word = 0;
    size_t bytes = text.copy(reinterpret_cast<char*>(&word), sizeof word);
    hash = bytes == sizeof word ? absorb(hash, word) : (hash ^ word) * kMultiplier;
    text.remove_prefix(bytes);
  }
  return finish(hash);
}

template <uint64_t (*Hash)(std::string_view)>
void toBucket(KernelCall& call) {
  int64_t buckets = call.attribute<int64_t>("num_buckets");
  require(buckets > 0, "num_buckets must be positive");
  mapTexts(call, [&](std::string_view text) -> int64_t { return Hash(text) % buckets; });
}

} // namespace

uint64_t fingerprint(std::string_view text) { return util::Fingerprint64(text); }

uint64_t extendFingerprint(uint64_t start, uint64_t next) {
  return finish(absorb(start ^ kMultiplier, next));
}

KernelTable hashingKernels() {
  static constexpr Kernel kTable[] = {{"StringToHashBucketFast", toBucket<fingerprint>},
                                      {"StringToHashBucket", toBucket<oldHash>}};
  return kTable;
}

} // namespace tensorspool::runtime
