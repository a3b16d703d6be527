#include "tensorspool/runtime/Stopwatch.h"

#include "tensorspool/runtime/Memory.h"

namespace tensorspool::runtime {

namespace {

/// Smaller copies cost no more than the call that makes them.
constexpr int64_t kLargeCopyBytes = 4096;

} // namespace

Stopwatch::Stopwatch(const Program* program, Program::Entry marked)
    : program_(program), marked_(marked), outer_(onThisThread()), lap_(&laps_[nullptr]),
      listCopies_(counters().listCopies), since_(std::chrono::steady_clock::now()) {
  onThisThread() = this;
  ++count_;
}

Stopwatch::~Stopwatch() {
  onThisThread() = outer_;
  --count_;
}

Stopwatch*& Stopwatch::onThisThread() {
  static thread_local Stopwatch* watch = nullptr;
  return watch;
}

Program::Entry Stopwatch::entryOf(const Program& program, Program::Entry usual) {
  const Stopwatch* watch = running();
  return watch && watch->program_ == &program && watch->marked_ ? watch->marked_ : usual;
}

void Stopwatch::noteCopy(int64_t bytes) {
  if (Stopwatch* watch = running())
    watch->lap_->copies += bytes >= kLargeCopyBytes;
}

Stopwatch::Lap* Stopwatch::switchTo(Lap* lap) {
  auto now = std::chrono::steady_clock::now();
  lap_->time += now - std::exchange(since_, now);
  int64_t listCopies = counters().listCopies;
  lap_->copies += listCopies - std::exchange(listCopies_, listCopies);
  return std::exchange(lap_, lap);
}

Stopwatch::Lap* Stopwatch::enter(const Site& site) {
  auto [entry, isNew] = laps_.try_emplace(&site);
  if (isNew)
    entry->second = {site.origin, site.onHost ? Kind::Host : Kind::Kernel};
  return switchTo(&entry->second);
}

void Stopwatch::mark(const char* label) {
  auto [entry, isNew] = laps_.try_emplace(label);
  Origin& origin = entry->second.origin;
  if (isNew)
    for (std::string* part : {&origin.op, &origin.node, &origin.function}) {
      *part = label;
      label += part->size() + 1;
    }
  switchTo(&entry->second);
}

std::vector<Stopwatch::Lap> Stopwatch::laps() {
  switchTo(lap_);
  std::vector<Lap> all;
  all.reserve(laps_.size());
  for (const auto& entry : laps_)
    all.push_back(entry.second);
  return all;
}

void tensorspool_mark(const char* label) {
  if (Stopwatch* watch = Stopwatch::running())
    watch->mark(label);
}

} // namespace tensorspool::runtime
