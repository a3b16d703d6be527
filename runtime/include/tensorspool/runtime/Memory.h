#pragma once

#include <cstdint>

namespace tensorspool::runtime {

/// Enough for TensorFlow to adopt a block without a copy.
inline constexpr int64_t kAlignment = 64;

/// Aligned memory. Freed blocks are kept for reuse, up to a bound, because fresh pages cost more than most
/// kernels do. Throws ResourceExhausted.
void* allocate(int64_t bytes);
/// `bytes` is what was asked of allocate().
void deallocate(void* block, int64_t bytes) noexcept;

/// What the calling thread has done so far. Tests state costs in these terms.
struct Counters {
  int64_t allocations = 0;
  int64_t deallocations = 0;
  int64_t listCopies = 0; ///< Updates that had to copy a list, because its old version was still in use.
};
Counters& counters();

/// For tests: makes the calling thread's next allocation fail if `number` is 1, the one after if 2, and so
/// on. 0 calls that off.
void failAllocation(int64_t number);

} // namespace tensorspool::runtime
