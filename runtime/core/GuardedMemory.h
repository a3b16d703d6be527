// An allocator that shows up bad accesses, those of generated code included, which sanitizers cannot see.
//
//     | 0xFF ... | the block, 0xFF at first | 0xFF, under 64 bytes | inaccessible page |
//
// All ones is NaN or -1, so reading what was never written gives a wrong result. Reaching the last page, or
// using a freed block, faults. A write to the margins aborts when the block is freed.
#pragma once

#include <cstdint>
#include <cstdlib>

namespace tensorspool::runtime {

inline bool guardsMemory() {
  static const bool guards = std::getenv("TENSORSPOOL_GUARD_MEMORY") != nullptr;
  return guards;
}

/// Null if there is no memory.
void* allocateGuarded(int64_t bytes);
void deallocateGuarded(void* block, int64_t bytes) noexcept;

} // namespace tensorspool::runtime
