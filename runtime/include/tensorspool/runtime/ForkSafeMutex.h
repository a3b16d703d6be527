#pragma once

#include <mutex>

namespace tensorspool::runtime {

/// A mutex that a forked child can take. `fork` waits a few seconds for its holder, so that the child
/// inherits what it guards in one piece. Where one is taken inside another, the outer one must be the older.
class ForkSafeMutex {
public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  /// Set in a child whose parent gave up waiting: what the mutex guards may be half changed.
  bool wasAbandoned = false;

private:
  friend struct ForkHandlers;
  std::timed_mutex mutex_;
  bool isHeldForFork_ = false;
};

} // namespace tensorspool::runtime
