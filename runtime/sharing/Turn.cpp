#include "tensorspool/runtime/Turn.h"

#include "tensorspool/runtime/Error.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <pthread.h>
#include <unordered_set>

namespace tensorspool::runtime {
namespace {

struct Turns {
  std::mutex mutex;
  std::condition_variable givenUp;
  std::unordered_set<uint64_t> held;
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

void Turn::take(std::vector<uint64_t> variables, const std::atomic<bool>& interrupt) {
  if (variables.empty())
    return;
  std::unique_lock guard(turns().mutex);
  while (std::ranges::any_of(variables, [](uint64_t each) { return turns().held.contains(each); })) {
    if (interrupt)
      fail(Code::Cancelled, "Interrupted while waiting for another call that updates the same variable");
    turns().givenUp.wait_for(guard, std::chrono::milliseconds(50));
  }
  variables_ = std::move(variables);
  turns().held.insert(variables_.begin(), variables_.end());
}

void Turn::giveUp() {
  if (variables_.empty())
    return;
  std::scoped_lock guard(turns().mutex);
  for (uint64_t each : variables_)
    turns().held.erase(each);
  variables_.clear();
  turns().givenUp.notify_all();
}

} // namespace tensorspool::runtime
