#include "tensorspool/TensorFlow/Profile.h"

#include "tensorspool/Native/Machine.h"
#include "tensorspool/Native/Marks.h"
#include "tensorspool/runtime/Serialize.h"

namespace tensorspool::interop {

using namespace runtime;

namespace {

struct MarkedCode {
  std::once_flag compiled;
  native::LoadedCode code{};
};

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

/// The code runs with the image and the random generators of the usual program, so its own must be the same.
native::LoadedCode compileWithMarks(const Source& source, const ProgramImage& image) {
  std::unique_ptr<mlir::MLIRContext> context = makeContext();
  mlir::OwningOpRef<mlir::ModuleOp> module = source.import(*context);
  (*module)->setAttr(native::kMarked, mlir::UnitAttr::get(context.get()));
  CompiledObject compiled = compileToObject(*module, source.options);
  return serialize(compiled.image) == serialize(image) ? native::load(compiled.object, kEntrySymbol)
                                                       : native::LoadedCode{};
}

Program::Entry markedEntry(const std::shared_ptr<const Source>& source, const Program& program) {
  std::unique_lock lock(shared().mutex);
  std::erase_if(shared().marked, [](const auto& entry) { return entry.first.expired(); });
  MarkedCode& marked = shared().marked[source];
  lock.unlock();
  std::call_once(marked.compiled, [&] {
    try {
      marked.code = compileWithMarks(*source, program.image());
    } catch (const Error&) { // A profile with less detail is better than a failed call.
      marked.code = {};
    }
  });
  return marked.code.entry;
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

ProfiledCall::ProfiledCall() {
  if (isProfiling)
    watch_.emplace(nullptr, nullptr);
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
