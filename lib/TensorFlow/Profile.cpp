#include "tensorspool/TensorFlow/Profile.h"

#include "tensorspool/Driver/MarkedCode.h"

namespace tensorspool::interop {

using namespace runtime;

namespace {

std::atomic<bool> isProfiling;

struct Shared {
  std::mutex mutex;
  std::vector<Profile*> open;
  std::map<std::weak_ptr<const Source>, MarkedCode, std::owner_less<>> marked;
};

/// Never destroyed, as TensorFlow's threads may outlive Python.
Shared& shared() {
  static auto* const one = new Shared;
  return *one;
}

Program::Entry markedEntry(const std::shared_ptr<const Source>& source, const Program& program) {
  std::unique_lock lock(shared().mutex);
  std::erase_if(shared().marked, [](const auto& entry) { return entry.first.expired(); });
  MarkedCode& marked = shared().marked[source];
  lock.unlock();
  std::unique_ptr<mlir::MLIRContext> context;
  return marked.entry(program, [&] { return source->import(*(context = makeContext())); }, source->options);
}

} // namespace

void Profile::setOpen(bool isOpen) {
  std::scoped_lock lock(shared().mutex);
  std::erase(shared().open, this);
  if (isOpen)
    shared().open.push_back(this);
  isProfiling = !shared().open.empty();
}

Profile::Functions Profile::functions() const {
  std::scoped_lock lock(shared().mutex);
  return functions_;
}

ProfiledCall::ProfiledCall(llvm::function_ref<std::pair<const Program*, Program::Entry>()> withMarks) {
  if (!isProfiling)
    return;
  auto [program, marked] = withMarks();
  watch_.emplace(program, marked);
}

ProfiledCall::ProfiledCall(const std::shared_ptr<const Source>& source, const Program& program) {
  if (!isProfiling)
    return;
  source_ = source;
  watch_.emplace(&program, markedEntry(source, program));
}

ProfiledCall::~ProfiledCall() {
  if (!watch_)
    return;
  std::vector<Stopwatch::Lap> laps = watch_->laps();
  std::scoped_lock lock(shared().mutex);
  for (Profile* profile : shared().open) {
    Profile::Totals& totals = profile->functions_[source_];
    ++totals.calls;
    for (const auto& [origin, kind, time, copies] : laps) {
      auto& amounts = totals.laps[{static_cast<int>(kind), origin.op, origin.node, origin.function}];
      amounts.first += time.count();
      amounts.second += copies;
    }
  }
}

} // namespace tensorspool::interop
