#include "tensorspool/runtime/Threads.h"

#include "tensorspool/runtime/Cores.h"
#include "tensorspool/runtime/Error.h"

#include <atomic>
#include <fstream>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <thread>

namespace tensorspool::runtime {
namespace {

constexpr int64_t kCostly = 1'000'000;

class Threads : public testing::Test {
  void SetUp() override { setThreadCount(4); }
  void TearDown() override { setThreadCount(0); }
};

bool visitsEachOnce(int64_t count) {
  std::vector<int> visits(count);
  parallelFor(count, kCostly, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      ++visits[i];
  });
  return visits == std::vector<int>(count, 1);
}

/// Repeats a job until a worker takes part, and calls `onWorker` there. The pool is free to do without them.
bool reachesWorker(const std::function<void()>& onWorker) {
  std::atomic<bool> reached = false;
  std::thread::id caller = std::this_thread::get_id();
  for (int attempt = 0; attempt < 10'000 && !reached; ++attempt)
    parallelFor(2, kCostly, [&](int64_t, int64_t) {
      if (std::this_thread::get_id() == caller)
        return std::this_thread::sleep_for(std::chrono::milliseconds(1));
      reached = true;
      onWorker();
    });
  return reached;
}

TEST_F(Threads, CoverEveryItemOnce) {
  for (int64_t count = 0; count < 2000; ++count)
    ASSERT_TRUE(visitsEachOnce(count % 50));
}

TEST_F(Threads, LeaveSmallWorkInOnePiece) {
  std::atomic<int> pieces = 0;
  for (int i = 0; i < 1000; ++i)
    parallelFor(1000, 10, [&](int64_t, int64_t) { ++pieces; });
  EXPECT_EQ(pieces, 1000);
}

TEST_F(Threads, RethrowAWorkersErrorAndStayUsable) {
  EXPECT_THROW(reachesWorker([] { fail(Code::InvalidArgument, "from a worker"); }), Error);
  EXPECT_TRUE(reachesWorker([] {}));
}

TEST_F(Threads, ServeNestedAndConcurrentCallers) {
  std::atomic<int> wrong = 0;
  auto call = [&] {
    for (int i = 0; i < 500; ++i)
      parallelFor(4, kCostly, [&](int64_t, int64_t) { wrong += !visitsEachOnce(9); });
  };
  {
    std::jthread first(call), second(call), third(call);
  }
  EXPECT_EQ(wrong, 0);
}

TEST_F(Threads, RaiseTheErrorOfTheEarliestItem) {
  for (int attempt = 0; attempt < 200; ++attempt) {
    try {
      parallelFor(64, kCostly, [](int64_t begin, int64_t end) {
        for (int64_t item = begin; item < end; ++item)
          require(item % 20 != 13, "item ", item);
      });
      FAIL();
    } catch (const Error& error) {
      ASSERT_EQ(error.message, "item 13");
    }
  }
}

TEST_F(Threads, TakeOverTheShareOfAThreadThatIsHeldUp) {
  // The first item ends only when all the others have, those of its own share too.
  for (bool isShared = false; !isShared;) {
    std::atomic<int> done = 0;
    parallelFor(32, kCostly, [&](int64_t begin, int64_t end) {
      if (begin > 0) {
        done += end - begin;
        return;
      }
      isShared = end == 1;
      for (int waits = 0; isShared && done < 31 && waits < 20'000; ++waits)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      EXPECT_EQ(done, isShared ? 31 : 0);
    });
  }
}

TEST_F(Threads, HelpASecondCallerWhileTheFirstIsBusy) {
  std::atomic<bool> isBusy = false, mayEnd = false;
  std::jthread first([&] {
    parallelFor(2, kCostly, [&](int64_t begin, int64_t) {
      if (begin == 0) {
        isBusy = true;
        isBusy.notify_one();
        mayEnd.wait(false);
      }
    });
  });
  isBusy.wait(false);
  EXPECT_TRUE(reachesWorker([] {}));
  mayEnd = true;
  mayEnd.notify_one();
}

TEST(Quota, IsTheLeastOfTheGroupsAboveTheProcess) {
  std::filesystem::path root =
      std::filesystem::path(testing::TempDir()) / ("quota" + std::to_string(getpid()));
  auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  write("proc/self/cgroup", "0::/pods/one\n");
  write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  EXPECT_EQ(cpuQuota(root), std::nullopt);
  write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cpuQuota(root), 2.5);

  write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/elsewhere\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpuQuota(root), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cpuQuota(root), 0.5);
  std::filesystem::remove_all(root);
}

#if !__has_feature(thread_sanitizer) // It cannot follow threads that start after a fork.
TEST_F(Threads, StartAfreshAfterAFork) {
  ASSERT_TRUE(reachesWorker([] {}));
  pid_t child = fork();
  if (child == 0)
    _exit(reachesWorker([] {}) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

#if defined(__x86_64__)
TEST_F(Threads, FlushSubnormalsWhenTheCallerDoes) {
  unsigned before = __builtin_ia32_stmxcsr();
  for (bool flush : {false, true, false}) {
    __builtin_ia32_ldmxcsr(flush ? before | 0x8040 : before);
    volatile float tiny = 1e-30F;
    bool flushed = !flush;
    EXPECT_TRUE(reachesWorker([&] { flushed = tiny * 1e-10F == 0; }));
    EXPECT_EQ(flushed, flush);
  }
}
#endif

} // namespace
} // namespace tensorspool::runtime
