#include "tensorspool/runtime/Memory.h"

#include "GuardedMemory.h"
#include "tensorspool/runtime/Error.h"
#include "tensorspool/runtime/Traffic.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

namespace tensorspool::runtime {
namespace {

#if __has_feature(address_sanitizer)
constexpr int64_t kKeptBytes = 0; // Reuse would hide faults from the sanitizer.
#else
constexpr int64_t kKeptBytes = int64_t{256} << 20;
#endif
constexpr int64_t kHugePage = 2 << 20;

/// Sizes are rounded up to one of four steps per power of two, which wastes a fifth at most.
struct SizeClass {
  explicit SizeClass(int64_t wanted) {
    auto below = static_cast<uint64_t>(std::max(wanted, kAlignment) - 1);
    int shift = std::max<int>(std::bit_width(below) - 3, 6);
    auto steps = static_cast<int64_t>(below >> shift);
    index = (shift - 6) * 4 + steps;
    bytes = (steps + 1) << shift;
  }
  int64_t index, bytes;
};

/// One thread's freed blocks, each list linked through its blocks' first words. It has no destructor, so that
/// it stays usable while the thread's other objects are destroyed.
struct Pool {
  std::array<void*, 256> heads;
  int64_t keptBytes;
  bool emptiesAtExit;
  Counters counters;
  Traffic traffic;
  int64_t untilFailure;

  void empty() {
    for (void*& head : heads)
      while (head)
        std::free(std::exchange(head, *static_cast<void**>(head)));
    keptBytes = 0;
  }

  void emptyAtThreadExit() {
    static const pthread_key_t key = [] {
      pthread_key_t created;
      pthread_key_create(&created, [](void* pool) {
        static_cast<Pool*>(pool)->empty();
        static_cast<Pool*>(pool)->emptiesAtExit = false;
      });
      return created;
    }();
    pthread_setspecific(key, this);
    emptiesAtExit = true;
  }
};
constinit thread_local Pool threadPool{};

void* allocateFresh(int64_t wanted) {
  if (guardsMemory())
    return allocateGuarded(wanted);
  int64_t bytes = SizeClass(wanted).bytes;
  void* block = nullptr;
  if (posix_memalign(&block, bytes >= kHugePage ? kHugePage : kAlignment, bytes) != 0)
    return nullptr;
  if (bytes >= kHugePage)
    madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

[[noreturn]] void failOutOfMemory(int64_t bytes) {
  fail(Code::ResourceExhausted, "Out of memory when allocating ", bytes, " bytes");
}

} // namespace

Counters& counters() { return threadPool.counters; }

Traffic& traffic() { return threadPool.traffic; }

void failAllocation(int64_t number) { threadPool.untilFailure = number; }

void* allocate(int64_t bytes) {
  // Linux may promise more than it has, and kill the process once the pages are touched.
  static const int64_t machineBytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  Pool& pool = threadPool;
  if (bytes > machineBytes || --pool.untilFailure == 0)
    failOutOfMemory(bytes);
  SizeClass size(bytes);
  void* block = pool.heads[size.index];
  if (block) {
    pool.heads[size.index] = *static_cast<void**>(block);
    pool.keptBytes -= size.bytes;
  } else if (block = allocateFresh(bytes); !block) {
    pool.empty();
    if (block = allocateFresh(bytes); !block)
      failOutOfMemory(bytes);
  }
  ++pool.counters.allocations;
  pool.traffic.allocated += bytes;
  pool.traffic.mostHeld = std::max(pool.traffic.mostHeld, pool.traffic.held += bytes);
  return block;
}

void deallocate(void* block, int64_t bytes) noexcept {
  Pool& pool = threadPool;
  SizeClass size(bytes);
  ++pool.counters.deallocations;
  pool.traffic.held -= bytes;
  if (guardsMemory())
    return deallocateGuarded(block, bytes);
  if (size.bytes > kKeptBytes / 2)
    return std::free(block);
  // Starting afresh gives way to the sizes in use now.
  if (pool.keptBytes + size.bytes > kKeptBytes)
    pool.empty();
  if (!pool.emptiesAtExit)
    pool.emptyAtThreadExit();
  *static_cast<void**>(block) = std::exchange(pool.heads[size.index], block);
  pool.keptBytes += size.bytes;
}

} // namespace tensorspool::runtime
