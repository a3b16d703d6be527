#include "tensorspool/runtime/ForkSafeMutex.h"

#include <pthread.h>
#include <vector>

namespace tensorspool::runtime {

struct ForkHandlers {
  /// A call may never end, and must not stop the parent for good.
  static constexpr std::chrono::seconds kPatience{5};

  static ForkHandlers& get() {
    static ForkHandlers* handlers = [] {
      pthread_atfork([] { get().prepare(); }, [] { get().inParent(); }, [] { get().inChild(); });
      return new ForkHandlers;
    }();
    return *handlers;
  }

  void prepare() {
    guard.lock();
    auto deadline = std::chrono::steady_clock::now() + kPatience;
    for (ForkSafeMutex* each : oldestFirst)
      each->isHeldForFork_ = each->mutex_.try_lock_until(deadline);
  }

  void inParent() {
    for (ForkSafeMutex* each : oldestFirst)
      if (each->isHeldForFork_)
        each->unlock();
    guard.unlock();
  }

  void inChild() {
    for (ForkSafeMutex* each : oldestFirst) {
      new (&each->mutex_) std::timed_mutex;
      each->wasAbandoned |= !each->isHeldForFork_;
    }
    guard.unlock();
  }

  std::mutex guard;
  std::vector<ForkSafeMutex*> oldestFirst;
};

ForkSafeMutex::ForkSafeMutex() {
  std::lock_guard lock(ForkHandlers::get().guard);
  ForkHandlers::get().oldestFirst.push_back(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  std::lock_guard lock(ForkHandlers::get().guard);
  std::erase(ForkHandlers::get().oldestFirst, this);
}

} // namespace tensorspool::runtime
