#include "tensorspool/TensorFlow/Xla/XlaFunction.h"

#include "tensorspool/Analysis/Ops.h"

#include <llvm/ADT/StringExtras.h>

namespace tensorspool::interop {

using namespace runtime;

namespace {

bool drawsFromGenerator(const Source& source) {
  std::unique_ptr<mlir::MLIRContext> context = makeContext();
  return !opsIn(*source.import(*context), Op::RngReadAndSkip, Op::RngSkip).empty();
}

void checkCompilations(int64_t count) {
  const char* limit = std::getenv("TENSORSPOOL_MOST_COMPILATIONS");
  if (int most = 0; limit && llvm::to_integer(limit, most) && count > most)
    fail(Code::Internal, "One call was compiled ", count, " times, above TENSORSPOOL_MOST_COMPILATIONS");
}

} // namespace

XlaFunction::XlaFunction(Source given)
    : source(std::move(given)), usesGenerator(drawsFromGenerator(source)) {}

std::shared_ptr<Specialization> XlaFunction::specialization(std::vector<xla::Argument> arguments,
                                                            const std::string& tokens, bool isOnCpu) {
  std::scoped_lock lock(mutex_);
  Key key(std::move(arguments), tokens, isOnCpu);
  return specializations_.findOr(key, [&] {
    xla::Signature signature{std::get<0>(key)};
    for (char token : tokens)
      signature.sealed.push_back(token == '1');
    return std::make_shared<Specialization>(source, std::move(signature), isOnCpu, /*recalls=*/true);
  });
}

std::vector<SharedPlan> XlaFunction::latestPlans() const {
  std::scoped_lock lock(mutex_);
  std::vector<SharedPlan> plans;
  for (const auto& [key, special] : specializations_.entries)
    plans.push_back(special->latest());
  return plans;
}

std::optional<XlaFunction::Run> XlaFunction::settle(Specialization& special, const Operands& operands,
                                                    const Caller& caller, bool mayPin) {
  Run run{special.latest()};
  xla::Search search(run.plan->guesses);
  std::optional<int64_t> seed;
  for (;; run.plan = nullptr) {
    if (caller.interrupt)
      fail(Code::Cancelled, "The call was interrupted");
    try {
      if (!run.plan)
        run.plan = special.plan(search.guesses());
      if (!mayPin && run.plan->hasPins())
        return std::nullopt;
      std::vector<Handle> tensors = operands.tensorsFor(run.plan->program.results);
      if (run.plan->program.draws) {
        seed = seed ? *seed : freshSeed();
        std::vector<int64_t> starts = {*seed};
        for (const std::string& stream : run.plan->program.streams)
          starts.push_back(caller.streams.positions[stream]);
        tensors.push_back(integersFor(starts));
      }
      if (run.plan->takeFirstRun()) {
        ++compilations;
        ++caller.compilations;
      }
      ++runs;
      run.outputs = run.plan->run(tensors, operands.device);
    } catch (const Error& error) {
      // No guess can give XLA a kernel that it lacks.
      if (error.message.starts_with("Detected unsupported operations"))
        throw;
      if (search.retreat())
        continue;
      if (!run.plan || !run.plan->wholeLoops || !dynamic_cast<const Refusal*>(&error))
        throw;
      special.wholeLoops = false;
      continue;
    }
    run.header = valueOf(run.outputs[0]).integers();
    if (run.header[0] >= 0)
      return run;
    rewriting([&] { search.learn(run.plan->program, run.header); });
  }
}

void XlaFunction::rehearse(Specialization& special, const Operands& operands,
                           const std::atomic<bool>& interrupt) {
  Streams streams;
  special.settleOn(settle(special, operands, {"", false, streams, interrupt}, /*mayPin=*/true)->plan);
}

std::optional<XlaFunction::Run> XlaFunction::attempt(const Operands& operands, const Caller& caller,
                                                     bool mayPin) {
  std::shared_ptr<Specialization> special = specialization(operands.arguments, caller.tokens, caller.isOnCpu);
  std::unique_lock drawing(caller.streams.mutex, std::defer_lock);
  if (!special->latest()->program.streams.empty())
    drawing.lock();
  std::optional<Run> run = settle(*special, operands, caller, mayPin);
  if (!run)
    return run;
  const xla::Bufferized& program = run->plan->program;
  for (auto [stream, moved] :
       llvm::zip(program.streams, llvm::ArrayRef(run->header).take_back(program.streams.size())))
    caller.streams.positions[stream] += moved;
  xla::Status status{run->header[0]};
  if (status.word == 0)
    special->settleOn(run->plan);
  else if (const xla::Check& check = program.failedCheck(status); check.kind == xla::Check::Refusal)
    throw Refusal(check.error(status).message, check.origin);
  return run;
}

std::optional<XlaFunction::Run> XlaFunction::attemptPadded(const Operands& operands, const Caller& caller) {
  std::unique_lock lock(mutex_);
  if (!buckets_ || specializations_.contains({operands.arguments, caller.tokens, caller.isOnCpu}))
    return std::nullopt;
  std::optional<std::vector<xla::Argument>> wider = buckets_->widen(operands.arguments);
  lock.unlock();
  if (!wider)
    return std::nullopt;
  try {
    if (std::optional<Run> run = attempt(operands.padded(std::move(*wider)), caller, /*mayPin=*/false))
      return run;
  } catch (const Error& error) {
    if (error.code == Code::ResourceExhausted)
      return std::nullopt;
    if (!dynamic_cast<const Refusal*>(&error))
      throw;
  }
  lock.lock();
  buckets_.reset();
  return std::nullopt;
}

std::vector<Handle> XlaFunction::call(std::vector<Handle> inputs, std::string device, const Caller& caller) {
  Operands operands(std::move(inputs), source.signature.feeds, std::move(device));
  std::optional<Run> run = attemptPadded(operands, caller);
  if (!run)
    run = attempt(operands, caller, /*mayPin=*/true);
  checkCompilations(caller.compilations);
  return operands.finish(run->plan->program, run->outputs, run->header);
}

} // namespace tensorspool::interop
