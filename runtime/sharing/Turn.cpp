#include "tensorspool/runtime/Turn.h"

#include "tensorspool/runtime/Error.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <pthread.h>

namespace tensorspool::runtime {
namespace {

struct Turns {
  std::mutex mutex;
  std::condition_variable givenUp;
  /// Those that are held and those that are waited for, oldest first.
  std::vector<Turn*> queue;
};

/// A forked child has none of the threads that held turns.
Turns& turns() {
  static Turns* const current = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&turns()) Turns; });
    return new Turns;
  }();
  return *current;
}

} // namespace

bool Turn::isNext() const {
  bool isFree = true;
  for (Turn* earlier : turns().queue) {
    if (earlier == this)
      break;
    auto isShared = [&](uint64_t each) { return std::ranges::binary_search(earlier->variables_, each); };
    if (std::ranges::any_of(variables_, isShared)) {
      earlier->isWanted_ = true;
      isFree = false;
    }
  }
  return isFree;
}

void Turn::take(std::vector<uint64_t> variables, const std::atomic<bool>& interrupt) {
  if (variables.empty())
    return;
  std::ranges::sort(variables);
  variables_ = std::move(variables);
  interrupt_ = &interrupt;
  std::unique_lock guard(turns().mutex);
  turns().queue.push_back(this);
  while (!isNext()) {
    if (interrupt)
      fail(Code::Cancelled, "Interrupted while waiting for another call that updates the same variable");
    turns().givenUp.wait_for(guard, std::chrono::milliseconds(50));
  }
}

void Turn::giveUp() {
  if (variables_.empty())
    return;
  std::scoped_lock guard(turns().mutex);
  std::erase(turns().queue, this);
  variables_.clear();
  if (isWanted_.exchange(false))
    turns().givenUp.notify_all();
}

void Turn::pass() {
  std::vector<uint64_t> variables = variables_;
  giveUp();
  take(std::move(variables), *interrupt_);
}

} // namespace tensorspool::runtime
