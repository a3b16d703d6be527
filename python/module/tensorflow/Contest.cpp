#include "Contest.h"

#include "Module.h"
#include "OpKernels.h"
#include "Race.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include <bit>
#include <chrono>
#include <mutex>

namespace tensorspool::python {

using namespace runtime;

namespace {

struct Contest {
  std::string function;
  bool isTimed = false;
  /// Each side has its own generator, so the one that begins an iterator's sequence must go on with it.
  bool drawsSeeded = false;
  bool hasEnded = false;
  /// When the first compiled call ended. Those that began before it shared its cold start.
  std::optional<int64_t> warmSince;
  /// By the order of magnitude of the arguments.
  std::map<int64_t, Race> races;
};

/// By function, and by whether its race was over.
using CallCounts = std::map<std::pair<std::string, bool>, int64_t>;

struct Contests {
  std::mutex mutex; ///< Also guards each contest.
  std::map<std::string, std::weak_ptr<Contest>> byName;
  CallCounts plainCalls;
};
Contests& contests = *new Contests;

/// The parts of a ticket.
enum : int { kStart, kMagnitude, kIsCompiled, kTicketSize };

int64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// A kernel's state: null where TensorFlow has every turn.
using Entry = std::shared_ptr<Contest>;

void* enter(TF_OpKernelConstruction* construction) try {
  // TensorFlow's hash of a graph skips such a name.
  std::string name = optionalAttribute(construction, "_contest");
  std::scoped_lock lock(contests.mutex);
  auto found = contests.byName.find(name);
  return new Entry(found == contests.byName.end() ? nullptr : found->second.lock());
} catch (const std::exception&) {
  TF_OpKernelConstruction_Failure(construction, currentFailure());
  return nullptr;
}

bool isCompiledTurn(Contest& contest, int64_t magnitude) {
  std::scoped_lock lock(contests.mutex);
  if (contest.hasEnded || !contest.isTimed)
    return !contest.hasEnded || contest.drawsSeeded;
  const Race& race = contest.races[magnitude];
  if (!race.isCompiledTurn())
    ++contests.plainCalls[{contest.function, race.compiledWins().has_value()}];
  return race.isCompiledTurn();
}

void takeTurn(void* state, TF_OpKernelContext* context) try {
  const Entry& contest = *static_cast<Entry*>(state);
  uint64_t elements = 0;
  for (const Owned<TF_Tensor>& input : inputsOf(context))
    elements += shapeOf(input.get()).size();
  Tensor choice(DType::Bool, {}), ticket(DType::Int64, {kTicketSize});
  auto* parts = ticket.data<int64_t>();
  parts[kMagnitude] = std::bit_width(elements);
  parts[kIsCompiled] = *choice.data<bool>() = contest && isCompiledTurn(*contest, parts[kMagnitude]);
  parts[kStart] = nanoseconds();
  setOutput(context, 0, toTensorFlow(choice));
  setOutput(context, 1, toTensorFlow(ticket));
} catch (const std::exception&) {
  TF_OpKernelContext_Failure(context, currentFailure());
}

void endLap(void* state, TF_OpKernelContext* context) try {
  const Entry& contest = *static_cast<Entry*>(state);
  std::vector<Owned<TF_Tensor>> inputs = inputsOf(context);
  for (int index = 1; index < std::ssize(inputs); ++index)
    setOutput(context, index - 1, inputs[index].get());
  if (!contest || !contest->isTimed)
    return;
  require(shapeOf(inputs[0].get()) == Shape{kTicketSize}, "Expected a ticket of TensorspoolTurn");
  const auto* parts = static_cast<const int64_t*>(TF_TensorData(inputs[0].get()));
  double seconds = 1e-9 * static_cast<double>(nanoseconds() - parts[kStart]);
  std::scoped_lock lock(contests.mutex);
  if (!contest->warmSince)
    contest->warmSince = nanoseconds();
  if (parts[kStart] < *contest->warmSince)
    return;
  Race& race = contest->races[parts[kMagnitude]];
  parts[kIsCompiled] ? race.addCompiled(seconds) : race.addPlain(seconds);
} catch (const std::exception&) {
  TF_OpKernelContext_Failure(context, currentFailure());
}

Entry begin(const std::string& name, std::string function, bool isTimed, bool drawsSeeded) {
  Entry contest = std::make_shared<Contest>(std::move(function), isTimed && !drawsSeeded, drawsSeeded);
  std::scoped_lock lock(contests.mutex);
  std::erase_if(contests.byName, [](const auto& entry) { return entry.second.expired(); });
  contests.byName[name] = contest;
  return contest;
}

void endAll() {
  std::scoped_lock lock(contests.mutex);
  for (const auto& [name, known] : std::exchange(contests.byName, {}))
    if (Entry contest = known.lock())
      contest->hasEnded = true;
}

const Bindings bindings([](nb::module_& module) {
  nb::class_<Contest>(module, "Contest").def_static("begin", begin).def_static("end_all", endAll);
  module.def("take_plain_turns", [] {
    std::scoped_lock lock(contests.mutex);
    return std::exchange(contests.plainCalls, {});
  });
});

} // namespace

void registerContestOps() {
  auto leave = [](void* state) { delete static_cast<Entry*>(state); };
  registerOp({"TensorspoolTurn", {"args: T"}, {"is_compiled: bool", "ticket: int64"}, {"T: list(type) >= 0"}},
             enter, takeTurn, leave);
  registerOp({"TensorspoolLap", {"ticket: int64", "values: T"}, {"results: T"}, {"T: list(type) >= 0"}},
             enter, endLap, leave);
}

} // namespace tensorspool::python
