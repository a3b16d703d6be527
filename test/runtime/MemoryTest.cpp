#include "tensorspool/runtime/Memory.h"
#include "../../runtime/core/GuardedMemory.h"
#include "tensorspool/runtime/Error.h"

#include <cmath>
#include <gtest/gtest.h>
#include <thread>

namespace tensorspool::runtime {
namespace {

TEST(Memory, FailsTheChosenAllocationOnly) {
  failAllocation(2);
  deallocate(allocate(8), 8);
  EXPECT_THROW(allocate(8), Error);
  deallocate(allocate(8), 8);
}

TEST(Memory, ReusesALargeBlockThatAnotherThreadHasFreed) {
#if __has_feature(address_sanitizer)
  GTEST_SKIP() << "No block is reused under this sanitizer";
#endif
  constexpr int64_t kBytes = 40 << 20;
  auto* block = static_cast<char*>(allocate(kBytes));
  block[kBytes - 1] = 7;
  std::thread(deallocate, block, kBytes).join();
  auto* again = static_cast<char*>(allocate(kBytes));
  EXPECT_EQ(again, block);
  EXPECT_EQ(again[kBytes - 1], 7); // Fresh pages would hold zeros.
  deallocate(again, kBytes);
}

TEST(GuardedMemoryDeathTest, CatchesAccessesOutsideABlock) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  constexpr int64_t kBytes = 10 * sizeof(float);
  void* block = allocateGuarded(kBytes);
  volatile float* floats = static_cast<float*>(block);
  EXPECT_TRUE(std::isnan(floats[9]));
  floats[0] = 1;
  floats[9] = 1;
  EXPECT_DEATH((floats[10] = 1, deallocateGuarded(block, kBytes)), "outside a block");
  EXPECT_DEATH((floats[-1] = 1, deallocateGuarded(block, kBytes)), "outside a block");
  EXPECT_DEATH(floats[0] = floats[16], "");
  EXPECT_DEATH(
      {
        deallocateGuarded(block, kBytes);
        floats[0] = 1;
      },
      "");
  deallocateGuarded(block, kBytes);
}

} // namespace
} // namespace tensorspool::runtime
