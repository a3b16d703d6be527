// A pool for loops that hand out a few microseconds of work at every step, as well as for regions that run
// for seconds.
//
// A caller cuts its work into chunks, deals them into one share for each thread, and opens the job. Share i
// goes to the same worker each time, whose cache may still hold its data. Whoever has finished a share takes
// chunks from the others, so uneven work evens out, and the caller never waits for a wake-up. Several jobs
// can be open at once, and the workers divide themselves among them.
#include "tensorspool/runtime/Threads.h"

#include "tensorspool/runtime/Cores.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <mutex>
#include <pthread.h>
#include <sched.h>
#include <system_error>
#include <thread>
#include <utility>

namespace tensorspool::runtime {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
constexpr auto kRelaxed = std::memory_order_relaxed;

constexpr int kMostThreads = 64, kMostJobs = 8;
/// A worker stays awake this long, since a loop's next kernel usually follows sooner than a wake-up takes.
constexpr Clock::duration kStayAwake = 300us;
/// Cycles of closely spaced work that justify waking the workers.
constexpr double kWorthWaking = 100'000;
/// A share is cut into chunks of at least this many cycles, and into no more than that many.
constexpr double kSmallestChunk = 60'000, kMostChunks = 16;

#if defined(__x86_64__)
void relax() { __builtin_ia32_pause(); }
/// Rounding, and whether subnormals are flushed, without the flags that record exceptions.
unsigned floatMode() { return __builtin_ia32_stmxcsr() & ~0x3FU; }
void setFloatMode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
void relax() { __builtin_arm_yield(); }
unsigned floatMode() { return __builtin_arm_rsr64("fpcr"); }
void setFloatMode(unsigned mode) { __builtin_arm_wsr64("fpcr", mode); }
#endif

std::atomic<int> requestedThreads = 0;
/// Work that a chunk would share in turn stays on its thread.
constinit thread_local bool isInJob = false;
constinit thread_local int64_t forks = 0;

/// The time that threads have lately saved, less the time spent waiting for a worker that had lost its core.
/// A loss beyond the savings is followed by a pause many times as long.
class Ledger {
public:
  bool allowsThreads(Clock::time_point now) const { return now >= pausedUntil_; }

  void record(Clock::time_point now, Clock::duration saved) {
    credit_ = std::min(credit_ + saved, kMostCredit);
    if (credit_ > 0s)
      return;
    pausedUntil_ = now + std::min<Clock::duration>(16 * (kFirstCredit - credit_), 100ms);
    credit_ = kFirstCredit;
  }

private:
  static constexpr Clock::duration kFirstCredit = 200us, kMostCredit = 4ms;
  Clock::duration credit_ = kFirstCredit;
  Clock::time_point pausedUntil_;
};

struct Job {
  static constexpr int kNoChunk = INT32_MAX;

  void prepare(RangeBody work, int64_t items, int shareCount, int chunksEach) {
    body = work;
    count = items;
    perShare = chunksEach;
    mode = floatMode();
    shares.store(shareCount, kRelaxed);
    failedChunk.store(kNoChunk, kRelaxed);
    for (int share = 0; share < shareCount; ++share)
      cursors[share].taken.store(0, kRelaxed);
  }

  /// The next chunk of this share, or else of a later one, to which `share` then moves on.
  int takeChunk(int& share) {
    int all = shares.load(kRelaxed);
    for (int tried = 0; tried < all; ++tried, share = (share + 1) % all)
      if (std::atomic<int>& taken = cursors[share].taken; taken.load(kRelaxed) < perShare)
        if (int chunk = taken.fetch_add(1, kRelaxed); chunk < perShare)
          return share * perShare + chunk;
    return kNoChunk;
  }

  /// Keeps the error of the earliest chunk, as running them in order would.
  void run(int chunk) {
    int64_t chunks = shares.load(kRelaxed) * perShare;
    auto boundary = [&](int64_t at) { return count / chunks * at + count % chunks * at / chunks; };
    try {
      if (chunk < failedChunk.load(kRelaxed))
        body(boundary(chunk), boundary(chunk + 1));
    } catch (...) {
      std::scoped_lock lock(errorMutex);
      if (chunk < failedChunk.load(kRelaxed)) {
        failedChunk.store(chunk, kRelaxed);
        error = std::current_exception();
      }
    }
  }

  alignas(64) RangeBody body;
  int64_t count = 0;
  int perShare = 0;
  unsigned mode = 0;
  std::atomic<int> shares = 0, failedChunk = kNoChunk;
  /// A bit for each worker that is looking at the job. It cannot be used again until there is none.
  std::atomic<uint64_t> visitors = 0;

  struct alignas(64) Cursor {
    std::atomic<int> taken;
  };
  std::array<Cursor, kMostThreads> cursors;

  // These are the caller's.
  std::atomic<bool> isTaken = false;
  std::mutex errorMutex;
  std::exception_ptr error;
  Ledger ledger;
  Clock::time_point lastEnd;
  double recentCycles = 0;
};

struct alignas(64) Worker {
  std::atomic<bool> isAwake = false;
  std::atomic<clockid_t> cpuClock = CLOCK_MONOTONIC;
  std::mutex wakeMutex;
  std::thread thread;
  int avoidedCore = -1;

  Clock::duration cpuTime() const {
    timespec time{};
    clock_gettime(cpuClock.load(kRelaxed), &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  /// Linux likes to wake a thread on the waker's core, and is slow to move it from there.
  void avoidWakersCore() {
    int core = sched_getcpu();
    cpu_set_t allowed;
    if (std::exchange(avoidedCore, core) == core || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
      return;
    CPU_CLR(core, &allowed);
    pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
  }
};

class Pool {
public:
  /// False, with nothing done, if threads are unlikely to help.
  bool run(int64_t count, int shares, double cycles, RangeBody body) {
    Job* job = std::ranges::find_if(
        jobs_, [](Job& each) { return !each.isTaken.exchange(true, std::memory_order_acquire); });
    if (job == jobs_.end())
      return false;
    Clock::time_point start = Clock::now();
    job->recentCycles =
        cycles + (start - std::exchange(job->lastEnd, start) < kStayAwake ? job->recentCycles : 0);
    bool helps = job->ledger.allowsThreads(start) &&
                 (job->recentCycles >= kWorthWaking || workers_[1].isAwake.load(kRelaxed));
    if (helps) {
      int64_t mostChunks = std::min<int64_t>(kMostChunks, count / shares);
      job->prepare(body, count, shares, std::clamp<double>(cycles / shares / kSmallestChunk, 1, mostChunks));
      lead(job - jobs_.begin(), start);
    }
    std::exception_ptr error = std::exchange(job->error, nullptr);
    job->isTaken.store(false, std::memory_order_release);
    if (error)
      std::rethrow_exception(error);
    return helps;
  }

private:
  void lead(int index, Clock::time_point start) {
    Job& job = jobs_[index];
    open_ |= 1U << index;
    isInJob = true;
    int own = 0;
    for (int share = 0, chunk = 0; wakeHelpers(index, 0), (chunk = job.takeChunk(share)) != Job::kNoChunk;
         ++own)
      job.run(chunk);
    isInJob = false;
    open_ &= ~(1U << index);
    Clock::duration worked = Clock::now() - start, lost = awaitVisitors(job);
    job.lastEnd = Clock::now();
    job.ledger.record(job.lastEnd,
                      worked * (job.shares.load(kRelaxed) * job.perShare - own) / std::max(own, 1) - lost);
  }

  /// Returns for how long it waited for a worker that was not running. A long chunk is no loss.
  Clock::duration awaitVisitors(const Job& job) {
    for (int spins = 0; spins < 1000 && job.visitors != 0; ++spins)
      relax();
    Clock::duration lost{};
    while (uint64_t visitors = job.visitors) {
      int index = std::countr_zero(visitors);
      Clock::time_point start = Clock::now();
      Clock::duration before = workers_[index].cpuTime();
      while (job.visitors >> index & 1)
        Clock::now() - start < 2ms ? std::this_thread::yield() : std::this_thread::sleep_for(50us);
      lost += std::max(Clock::now() - start - (workers_[index].cpuTime() - before), Clock::duration());
    }
    return lost;
  }

  /// The share of a job that a worker starts with. Jobs begin at different workers, so that small ones do not
  /// meet.
  static int shareOf(int worker, int job) {
    int workers = std::max(threadCount() - 1, 1);
    return (worker - 1 + job * workers / 4) % workers + 1;
  }

  /// Each caller takes up a core too.
  bool isWanted(int worker, int job, unsigned open) const {
    return worker + std::popcount(open) <= threadCount() &&
           shareOf(worker, job) < jobs_[job].shares.load(kRelaxed);
  }

  /// Each thread wakes two more, so that the last of many does not wait for all the others.
  void wakeHelpers(int job, int share) {
    int workers = std::max(threadCount() - 1, 1), shares = jobs_[job].shares.load(kRelaxed);
    for (int next = 2 * share + 1; next <= 2 * share + 2 && next < shares; ++next) {
      int index = (next - shareOf(1, job) + workers) % workers + 1;
      if (!isWanted(index, job, open_.load(kRelaxed)))
        wakeHelpers(job, next);
      else if (!workers_[index].isAwake)
        wake(index, share == 0);
    }
  }

  void wake(int index, bool byCaller) {
    Worker& worker = workers_[index];
    std::scoped_lock lock(worker.wakeMutex);
    if (worker.isAwake.exchange(true))
      return;
    if (!worker.thread.joinable()) {
      try {
        worker.thread = std::thread([this, index] { serve(index); });
      } catch (const std::system_error&) { // The others do its share.
        return;
      }
    }
    if (byCaller)
      worker.avoidWakersCore();
    worker.isAwake.notify_one();
  }

  /// Works on one of the open jobs until it is done, or another opens or ends.
  bool help(int worker) {
    unsigned open = open_;
    std::array<int, kMostJobs> wanting{};
    int count = 0;
    for (unsigned left = open; left != 0; left &= left - 1)
      if (isWanted(worker, std::countr_zero(left), open))
        wanting[count++] = std::countr_zero(left);
    if (count == 0)
      return false;
    int index = wanting[worker % count], first = shareOf(worker, index);
    Job& job = jobs_[index];
    job.visitors |= uint64_t{1} << worker;
    for (int share = first; open_ == open && first < job.shares.load(kRelaxed);) {
      wakeHelpers(index, first);
      int chunk = job.takeChunk(share);
      if (chunk == Job::kNoChunk) {
        open_ &= ~(1U << index);
        break;
      }
      if (floatMode() != job.mode)
        setFloatMode(job.mode);
      job.run(chunk);
    }
    job.visitors &= ~(uint64_t{1} << worker);
    return true;
  }

  bool spinForWork(int worker) {
    // With more threads than cores, spinning would take time from those that work.
    Clock::time_point until = Clock::now() + (threadCount() > usableCores() ? kStayAwake / 16 : kStayAwake);
    do {
      for (int spins = 0; spins < 64; ++spins, relax())
        if (open_.load(kRelaxed) != 0 && help(worker))
          return true;
    } while (Clock::now() < until);
    return false;
  }

  [[noreturn]] void serve(int index) {
    Worker& self = workers_[index];
    if (clockid_t clock{}; pthread_getcpuclockid(pthread_self(), &clock) == 0)
      self.cpuClock = clock;
    isInJob = true;
    while (true) {
      while (spinForWork(index)) {
      }
      self.isAwake = false;
      // A job may have opened while this worker still seemed to be awake.
      if (help(index))
        self.isAwake = true;
      self.isAwake.wait(false);
    }
  }

  /// A bit for each job that has chunks left.
  alignas(64) std::atomic<unsigned> open_ = 0;
  std::array<Job, kMostJobs> jobs_;
  /// The first has no thread: it stands for a caller.
  std::array<Worker, kMostThreads> workers_;
};

/// Never destroyed, as workers may outlive main(). A forked child has none of them, and starts a new pool.
Pool& pool() {
  static Pool* current = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&pool()) Pool; });
    return new Pool;
  }();
  return *current;
}

} // namespace

void setThreadCount(int count) { requestedThreads = count; }

int threadCount() {
  int requested = requestedThreads.load(kRelaxed);
  return std::min(requested > 0 ? requested : usableCores(), kMostThreads);
}

int nominalThreadCount() { return requestedThreads > 0 ? requestedThreads.load() : allowedCores(); }

int64_t forkCount() { return forks; }

void parallelFor(int64_t count, int64_t cost, RangeBody body, int64_t smallestPiece) {
  if (count <= 0)
    return;
  double cycles = static_cast<double>(count) * cost;
  int shares =
      isInJob ? 1 : static_cast<int>(std::min({cycles / smallestPiece, 1.0 * count, 1.0 * threadCount()}));
  forks += shares > 1;
  if (shares < 2 || !pool().run(count, shares, cycles, body))
    body(0, count);
}

} // namespace tensorspool::runtime
