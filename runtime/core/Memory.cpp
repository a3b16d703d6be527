#include "tensorspool/runtime/Memory.h"

#include "GuardedMemory.h"
#include "tensorspool/runtime/Error.h"
#include "tensorspool/runtime/Traffic.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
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
constexpr int64_t kHugePage = 2 << 20, kSmallestShared = 1 << 20;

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

/// One thread's small freed blocks, each list linked through its blocks' first words. It has no destructor,
/// so that it stays usable while the thread's other objects are destroyed.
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

/// Large freed blocks, which any thread may take. A result is often freed by another thread than made it, and
/// fresh pages cost more to clear than the op that fills them.
class SharedBlocks {
public:
  /// Never destroyed, as threads may outlive main(). A forked child starts afresh, as one may hold the mutex.
  static SharedBlocks& get() {
    static SharedBlocks* const blocks = [] {
      pthread_atfork(nullptr, nullptr, [] { new (&get()) SharedBlocks; });
      return new SharedBlocks;
    }();
    return *blocks;
  }

  /// The one that was freed last, which may still be in a cache. Null if there is none.
  void* take(int64_t bytes) {
    std::scoped_lock lock(mutex_);
    for (Header** link = &newest_; *link; link = &(*link)->older)
      if ((*link)->bytes == bytes) {
        keptBytes_ -= bytes;
        return std::exchange(*link, (*link)->older);
      }
    return nullptr;
  }

  void keep(void* block, int64_t bytes) {
    std::unique_lock lock(mutex_);
    newest_ = new (block) Header{newest_, bytes};
    keptBytes_ += bytes;
    if (keptBytes_ > kKeptBytes)
      shrinkTo(kKeptBytes, std::move(lock));
  }

  void empty() { shrinkTo(0, std::unique_lock(mutex_)); }

private:
  struct Header {
    Header* older;
    int64_t bytes;
  };

  void shrinkTo(int64_t most, std::unique_lock<std::mutex> lock) {
    Header** link = &newest_;
    for (keptBytes_ = 0; *link && keptBytes_ + (*link)->bytes <= most; link = &(*link)->older)
      keptBytes_ += (*link)->bytes;
    Header* oldest = std::exchange(*link, nullptr);
    lock.unlock();
    while (oldest)
      std::free(std::exchange(oldest, oldest->older));
  }

  std::mutex mutex_;
  Header* newest_ = nullptr;
  int64_t keptBytes_ = 0;
};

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
  } else if (size.bytes >= kSmallestShared) {
    block = SharedBlocks::get().take(size.bytes);
  }
  if (block = block ? block : allocateFresh(bytes); !block) {
    pool.empty();
    SharedBlocks::get().empty();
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
  if (size.bytes >= kSmallestShared)
    return SharedBlocks::get().keep(block, size.bytes);
  // Starting afresh gives way to the sizes in use now.
  if (pool.keptBytes + size.bytes > kKeptBytes)
    pool.empty();
  if (!pool.emptiesAtExit)
    pool.emptyAtThreadExit();
  *static_cast<void**>(block) = std::exchange(pool.heads[size.index], block);
  pool.keptBytes += size.bytes;
}

} // namespace tensorspool::runtime
