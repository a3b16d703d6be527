#include "GuardedMemory.h"

#include "tensorspool/runtime/Memory.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

namespace tensorspool::runtime {
namespace {

constexpr unsigned char kFilling = 0xFF;

struct Extent {
  explicit Extent(int64_t bytes)
      : aligned((bytes + kAlignment - 1) / kAlignment * kAlignment), accessible((aligned / page + 1) * page) {
  }
  const int64_t page = sysconf(_SC_PAGESIZE), aligned, accessible;
};

} // namespace

void* allocateGuarded(int64_t bytes) {
  Extent extent(bytes);
  void* pages = mmap(nullptr, extent.accessible + extent.page, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return nullptr;
  unsigned char* end = std::fill_n(static_cast<unsigned char*>(pages), extent.accessible, kFilling);
  mprotect(end, extent.page, PROT_NONE);
  return end - extent.aligned;
}

void deallocateGuarded(void* block, int64_t bytes) noexcept {
  Extent extent(bytes);
  auto* start = static_cast<unsigned char*>(block);
  unsigned char *end = start + extent.aligned, *pages = end - extent.accessible;
  auto isIntact = [](unsigned char* from, unsigned char* to) {
    return std::count(from, to, kFilling) == to - from;
  };
  if (!isIntact(pages, start) || !isIntact(start + bytes, end)) {
    std::fputs("tensorspool: something wrote outside a block of memory\n", stderr);
    std::abort();
  }
  munmap(pages, extent.accessible + extent.page);
}

} // namespace tensorspool::runtime
