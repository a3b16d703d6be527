#include "tensorspool/runtime/Threads.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <pthread.h>
#include <sched.h>
#include <thread>
#include <utility>

namespace tensorspool::runtime {
namespace {

/// Cycles of work below which a piece is not worth handing to another thread.
constexpr double kSmallestPiece = 12000;
/// A worker stays awake this long, since a loop's next kernel usually follows sooner than a wake-up takes.
constexpr std::chrono::microseconds kStayAwake{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/// Runs one job at a time. The caller takes pieces too, and so never waits for a worker to wake up.
class Pool {
public:
  /// False if the pool is busy, as it is for a nested or concurrent job.
  bool run(int64_t count, int pieces, const std::function<void(int64_t, int64_t)>& body) {
    if (busy_.exchange(true, std::memory_order_acquire))
      return false;
    startWorkers(pieces - 1);
    body_ = &body;
    count_ = count;
    pieces_ = pieces;
    unfinished_.store(pieces, std::memory_order_relaxed);
    unclaimed_.store(pieces);
    unclaimed_.notify_all();
    work();
    for (int spins = 0; unfinished_.load(std::memory_order_acquire) > 0; ++spins)
      spins < 20000 ? relax() : std::this_thread::yield();
    std::exception_ptr error = std::exchange(error_, nullptr);
    busy_.store(false, std::memory_order_release);
    if (error)
      std::rethrow_exception(error);
    return true;
  }

private:
  void startWorkers(int wanted) {
    try {
      for (; workers_ < wanted; ++workers_)
        std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) { // The caller does the pieces that nobody else claims.
      return;
    }
  }

  void work() {
    for (int left = unclaimed_.load(); left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1))
        continue;
      int piece = pieces_ - left;
      try {
        (*body_)(count_* piece / pieces_, count_ * (piece + 1) / pieces_);
      } catch (...) {
        std::scoped_lock lock(errorMutex_);
        error_ = std::current_exception();
      }
      unfinished_.fetch_sub(1, std::memory_order_release);
      left = unclaimed_.load();
    }
  }

  [[noreturn]] void serve() {
    while (true) {
      auto until = std::chrono::steady_clock::now() + kStayAwake;
      while (unclaimed_.load(std::memory_order_relaxed) == 0 && std::chrono::steady_clock::now() < until)
        relax();
      unclaimed_.wait(0);
      work();
    }
  }

  std::atomic<bool> busy_ = false;
  int workers_ = 0;
  const std::function<void(int64_t, int64_t)>* body_ = nullptr;
  int64_t count_ = 0;
  int pieces_ = 0;
  std::mutex errorMutex_;
  std::exception_ptr error_;
  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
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
  return requested > 0 ? requested : cores;
}

void parallelFor(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body) {
  double worthwhile = static_cast<double>(count) * cost / kSmallestPiece;
  int pieces = static_cast<int>(std::min({worthwhile, static_cast<double>(count), 1.0 * threadCount()}));
  if (count > 0 && (pieces < 2 || !pool().run(count, pieces, body)))
    body(0, count);
}

} // namespace tensorspool::runtime
