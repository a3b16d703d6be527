#include "tensorspool/runtime/Memory.h"
#include "../../runtime/core/GuardedMemory.h"
#include "tensorspool/runtime/Error.h"

#include <cmath>
#include <gtest/gtest.h>

namespace tensorspool::runtime {
namespace {

TEST(Memory, FailsTheChosenAllocationOnly) {
  failAllocation(2);
  deallocate(allocate(8), 8);
  EXPECT_THROW(allocate(8), Error);
  deallocate(allocate(8), 8);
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
