// A pool made for loops that hand out a few microseconds of work at every step.
//
// Piece i of a job always goes to worker i, through a mailbox of one cache line that the worker spins on. The
// caller does the first piece, and then any that has not been picked up, so it never waits for a wake-up. It
// can still be held up by a worker that loses its core in mid-piece; so it keeps count of the time that
// threads gain and lose, and works alone for a while when they lose.
#include "tensorspool/runtime/Threads.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <pthread.h>
#include <sched.h>
#include <system_error>
#include <thread>
#include <utility>

namespace tensorspool::runtime {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kMostThreads = 64;
/// A worker stays awake this long, since a loop's next kernel usually follows sooner than a wake-up takes.
constexpr Clock::duration kStayAwake = 300us;
/// Cycles of closely spaced work that justify waking the workers.
constexpr double kWorthWaking = 100'000;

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

class Worker {
public:
  bool isAwake() const { return awake_.load(std::memory_order_relaxed); }

  void wake() {
    if (isAwake())
      return;
    awake_.store(true);
    if (!thread_.joinable()) {
      try {
        thread_ = std::thread([this] { serve(); });
      } catch (const std::system_error&) { // The caller does the pieces that nobody picks up.
        return;
      }
    }
    avoidCallersCore();
    awake_.notify_one();
  }

  void post(RangeBody body, int64_t begin, int64_t end, unsigned mode) {
    body_ = body;
    begin_ = begin;
    end_ = end;
    floatMode_ = mode;
    state_.store(State::Posted, std::memory_order_release);
  }

  /// Does the posted piece, unless another thread has begun it.
  void tryPiece() {
    State posted = State::Posted;
    if (state_.load(std::memory_order_relaxed) != posted ||
        !state_.compare_exchange_strong(posted, State::Running, std::memory_order_acquire))
      return;
    if (floatMode() != floatMode_)
      setFloatMode(floatMode_);
    Clock::time_point start = Clock::now();
    try {
      body_(begin_, end_);
    } catch (...) {
      error_ = std::current_exception();
    }
    took_ = Clock::now() - start;
    state_.store(State::Idle, std::memory_order_release);
  }

  /// Waits for the piece to end, and returns how long it took.
  Clock::duration finish(std::exception_ptr& firstError) {
    for (int64_t spins = 0; state_.load(std::memory_order_acquire) != State::Idle; ++spins)
      spins < 4000 ? relax() : std::this_thread::yield();
    if (error_) {
      firstError = firstError ? firstError : error_;
      error_ = nullptr;
    }
    return took_;
  }

private:
  enum class State { Idle, Posted, Running };

  /// Linux likes to wake a thread on the waker's core, and is slow to move it from there.
  void avoidCallersCore() {
    int core = sched_getcpu();
    cpu_set_t allowed;
    if (std::exchange(avoidedCore_, core) == core || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
      return;
    CPU_CLR(core, &allowed);
    pthread_setaffinity_np(thread_.native_handle(), sizeof allowed, &allowed);
  }

  bool spinForPiece() const {
    for (Clock::time_point until = Clock::now() + kStayAwake; Clock::now() < until;)
      for (int spins = 0; spins < 64; ++spins, relax())
        if (state_.load(std::memory_order_relaxed) == State::Posted)
          return true;
    return false;
  }

  [[noreturn]] void serve() {
    while (true) {
      while (spinForPiece())
        tryPiece();
      awake_.store(false);
      awake_.wait(false);
    }
  }

  alignas(64) std::atomic<State> state_ = State::Idle;
  unsigned floatMode_ = 0;
  RangeBody body_;
  int64_t begin_ = 0, end_ = 0;
  Clock::duration took_{};
  std::exception_ptr error_;

  alignas(64) std::atomic<bool> awake_ = false;
  std::thread thread_;
  int avoidedCore_ = -1;
};

/// The time that threads have lately saved. A loss beyond that is followed by a pause many times as long.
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

class Pool {
public:
  /// False, with nothing done, if the pool is busy with a nested or concurrent job, or unlikely to help.
  bool run(int64_t count, int pieces, double cycles, RangeBody body) {
    if (busy_.exchange(true, std::memory_order_acquire))
      return false;
    Clock::time_point start = Clock::now();
    std::exception_ptr error;
    bool helps = isWorthSharing(start, cycles);
    if (helps)
      share(start, count, pieces, body, error);
    busy_.store(false, std::memory_order_release);
    if (error)
      std::rethrow_exception(error);
    return helps;
  }

private:
  bool isWorthSharing(Clock::time_point now, double cycles) {
    recentCycles_ = cycles + (now - std::exchange(lastJob_, now) < kStayAwake ? recentCycles_ : 0);
    return ledger_.allowsThreads(now) && (recentCycles_ >= kWorthWaking || workers_[1].isAwake());
  }

  void share(Clock::time_point start, int64_t count, int pieces, RangeBody body, std::exception_ptr& error) {
    auto boundary = [&](int piece) { return count / pieces * piece + count % pieces * piece / pieces; };
    unsigned mode = floatMode();
    for (int piece = pieces; piece-- > 0;)
      workers_[piece].post(body, boundary(piece), boundary(piece + 1), mode);
    for (int piece = 1; piece < pieces; ++piece)
      workers_[piece].wake();
    for (int piece = 0; piece < pieces; ++piece)
      workers_[piece].tryPiece();
    std::array<Clock::duration, kMostThreads> took;
    for (int piece = 0; piece < pieces; ++piece)
      took[piece] = workers_[piece].finish(error);

    // A piece that took far longer than the quickest most likely lost its core for the rest.
    Clock::duration plausible = 4 * *std::min_element(took.begin(), took.begin() + pieces), alone{};
    for (int piece = 0; piece < pieces; ++piece)
      alone += std::min(took[piece], plausible);
    lastJob_ = Clock::now();
    ledger_.record(lastJob_, alone - (lastJob_ - start));
  }

  std::atomic<bool> busy_ = false;
  Ledger ledger_;
  Clock::time_point lastJob_;
  double recentCycles_ = 0;
  /// The first has no thread: it stands for the caller.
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

std::atomic<int> requestedThreads = 0;

} // namespace

void setThreadCount(int count) { requestedThreads = count; }

int threadCount() {
  static const int cores = [] {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  }();
  int requested = requestedThreads.load(std::memory_order_relaxed);
  return std::min(requested > 0 ? requested : cores, kMostThreads);
}

void parallelFor(int64_t count, int64_t cost, RangeBody body, int64_t smallestPiece) {
  if (count <= 0)
    return;
  double cycles = static_cast<double>(count) * cost;
  int pieces = static_cast<int>(std::min({cycles / smallestPiece, 1.0 * count, 1.0 * threadCount()}));
  if (pieces < 2 || !pool().run(count, pieces, cycles, body))
    body(0, count);
}

} // namespace tensorspool::runtime
