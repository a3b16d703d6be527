#include "Profile.h"

#include "Module.h"
#include "tensorspool/Native/Machine.h"
#include "tensorspool/Native/Marks.h"
#include "tensorspool/runtime/Serialize.h"

namespace tensorspool::python {

using namespace runtime;

namespace {

struct Totals {
  int64_t calls = 0;
  /// Nanoseconds and copies, by kind, op, node and function.
  std::map<std::tuple<int, std::string, std::string, std::string>, std::pair<int64_t, int64_t>> laps;
};

struct Profile {
  std::map<std::shared_ptr<const Source>, Totals> functions;
};

struct MarkedCode {
  std::once_flag compiled;
  native::LoadedCode code{};
};

std::atomic<bool> isProfiling;

struct Shared {
  std::mutex mutex;
  std::vector<std::shared_ptr<Profile>> open;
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

/// `_core.Profile`.
class Recorder {
public:
  Recorder() = default;
  Recorder(const Recorder&) = delete;
  ~Recorder() { setOpen(false); }

  void setOpen(bool isOpen) {
    std::scoped_lock lock(shared().mutex);
    std::erase(shared().open, profile_);
    if (isOpen)
      shared().open.push_back(profile_);
    isProfiling = !shared().open.empty();
  }

  nb::list functions() const {
    std::unique_lock lock(shared().mutex);
    Profile copy = *profile_;
    lock.unlock();
    nb::list described;
    for (const auto& [source, totals] : copy.functions) {
      nb::list laps;
      for (const auto& [key, amounts] : totals.laps) {
        const auto& [kind, op, node, function] = key;
        laps.append(nb::make_tuple(nb::make_tuple(textOf(op), textOf(node), textOf(function)), kind,
                                   amounts.first, amounts.second));
      }
      nb::bytes graph = source ? nb::bytes(source->graph.data(), source->graph.size()) : nb::bytes("");
      described.append(nb::make_tuple(graph, totals.calls, laps));
    }
    return described;
  }

private:
  std::shared_ptr<Profile> profile_ = std::make_shared<Profile>();
};

const Bindings bindings([](nb::module_& module) {
  nb::class_<Recorder>(module, "Profile")
      .def(nb::init())
      .def("set_open", &Recorder::setOpen)
      .def("functions", &Recorder::functions);
});

} // namespace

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
  for (const std::shared_ptr<Profile>& profile : shared().open) {
    Totals& totals = profile->functions[source_];
    ++totals.calls;
    for (const auto& [origin, kind, time, copies] : laps) {
      auto& amounts = totals.laps[{static_cast<int>(kind), origin.op, origin.node, origin.function}];
      amounts.first += time.count();
      amounts.second += copies;
    }
  }
}

} // namespace tensorspool::python
