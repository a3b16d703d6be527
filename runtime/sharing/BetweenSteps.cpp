// What a long loop does about other threads, every so many steps.
#include "tensorspool/runtime/SharedVariables.h"
#include "variables/VariableInputs.h"

namespace tensorspool::runtime {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

namespace {

constexpr std::chrono::nanoseconds kBetweenMeetings = 500us, kBetweenReads = 2ms, kShortestTurn = 2ms;
/// Steps may get slower, so the count grows by little at a time, and not far.
constexpr int64_t kGrowth = 8, kMostSteps = 4096;
constexpr int kWorkPerRead = 100;
/// About what it takes to read one more variable.
constexpr std::chrono::nanoseconds kReadTime = 500ns;
constexpr int64_t kSmallBytes = 64 << 10;

} // namespace

int64_t SharedVariables::betweenSteps(const KernelCall& call) {
  Clock::time_point now = Clock::now();
  auto [entry, isNew] = paces_.try_emplace(&call.site());
  Pace& pace = entry->second;
  if (isNew) {
    pace.due[0] = now + kBetweenReads + kWorkPerRead * (call.inputCount() / 2) * kReadTime;
    pace.due[1] = now + kBetweenReads + kWorkPerRead * hostTime_;
  } else {
    pace.steps = std::clamp<int64_t>(pace.steps * kBetweenMeetings / (now - pace.askedAt + 1ns), 1,
                                     std::min(kGrowth * pace.steps, kMostSteps));
  }
  pace.askedAt = now;

  if (turn_.isWanted() && now - turnBegan_ > std::max(kShortestTurn, interval_) &&
      !call.attribute<bool>("keeps_turn")) {
    catchUp();
    turn_.pass();
    turnBegan_ = pace.askedAt = Clock::now();
    pace.due[0] = pace.due[1] = now;
  } else if (!unsent_.empty() && isTimeToCatchUp(interval_)) {
    catchUp();
  }
  if (!findsChange(call, pace))
    return pace.steps;
  forgetReads(); // Whoever changed one may have changed others first.
  return 0;
}

bool SharedVariables::findsChange(const KernelCall& call, Pace& pace) {
  for (bool isLarge : {false, true}) {
    if (pace.askedAt < pace.due[isLarge])
      continue;
    Clock::time_point start = Clock::now();
    std::vector<VariableView*> views;
    for (int input = 1; input < call.inputCount(); input += 2)
      if (VariableView* view = viewOf(call.input(input));
          view && view->unsent_ == VariableView::Unsent::Nothing &&
          (call.input(input + 1).bytes() > kSmallBytes) == isLarge)
        views.push_back(view);
    if (!views.empty())
      fetchTogether(views);
    bool found = hasChange(call);
    pace.due[isLarge] = start + kBetweenReads + kWorkPerRead * (Clock::now() - start);
    if (found)
      return true;
  }
  return hasChange(call);
}

bool SharedVariables::hasChange(const KernelCall& call) {
  for (int input = 1; input < call.inputCount(); input += 2)
    if (VariableView* view = viewOf(call.input(input)); view && !view->stillHolds(call.input(input + 1)))
      return true;
  return false;
}

} // namespace tensorspool::runtime
