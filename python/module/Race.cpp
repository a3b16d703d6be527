#include "Race.h"

#include "Module.h"

#include <nanobind/stl/optional.h>

#include <algorithm>

namespace tensorspool::python {
namespace {

constexpr size_t kMostTurns = 7;
/// TensorFlow's earlier calls may have shared the CPU with the compiler, so only a wide lead over them
/// counts.
constexpr double kWideLead = 3;
constexpr double kClearLead = 1.5, kNarrowLead = 1.05;
/// A longer call is timed well enough by two samples.
constexpr double kShortCall = 0.05;

double lowMedian(const std::vector<double>& times, size_t latest = kMostTurns) {
  std::vector<double> sorted(times.end() - static_cast<int>(std::min(latest, times.size())), times.end());
  std::ranges::sort(sorted);
  return sorted[(sorted.size() - 1) / 2];
}

void keep(std::vector<double>& times, double seconds) {
  if (times.size() == kMostTurns)
    times.erase(times.begin());
  times.push_back(seconds);
}

const Bindings bindings([](nb::module_& module) {
  nb::class_<Race>(module, "Race")
      .def(nb::init())
      .def_prop_ro("compiled_wins", &Race::compiledWins)
      .def("is_compiled_turn", &Race::isCompiledTurn)
      .def("seconds_to_lose", &Race::secondsToLose)
      .def("bound_plain", &Race::boundPlain)
      .def("add_plain", &Race::addPlain)
      .def("add_compiled", &Race::addCompiled);
});

} // namespace

std::optional<double> Race::secondsToLose() const {
  if (compiled_.empty() || !plain_.empty())
    return std::nullopt;
  return kWideLead * std::ranges::max(compiled_);
}

void Race::boundPlain(double atLeast, double atMost) {
  atLeast_ = atLeast;
  atMost_ = atMost;
  judge();
}

void Race::addPlain(double seconds) {
  keep(plain_, seconds);
  plainTurns_ += !compiled_.empty();
  isCompiledTurn_ = true;
  judge();
}

void Race::addCompiled(double seconds) {
  keep(compiled_, seconds);
  // The first call finds cold caches, so it gets another try before TensorFlow's turn.
  isCompiledTurn_ = compiled_.size() == 1;
  judge();
}

void Race::judge() {
  if (compiledWins_ || compiled_.empty())
    return;
  if (!plain_.empty())
    atLeast_ = atMost_ = lowMedian(plain_);
  double ours = lowMedian(compiled_);
  size_t turns = std::min(compiled_.size(), plainTurns_);
  if (ours * kWideLead <= atLeast_) {
    compiledWins_ = true;
  } else if (compiled_.size() >= (ours > kShortCall ? 2 : 3) && ours > atMost_ * kClearLead) {
    compiledWins_ = false;
  } else if (turns >= 3) {
    if (ours * (turns == kMostTurns ? kNarrowLead : kClearLead) <= lowMedian(plain_, turns))
      compiledWins_ = true;
    else if (turns == kMostTurns)
      compiledWins_ = false;
  }
}

} // namespace tensorspool::python
