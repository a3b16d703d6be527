#include "tensorspool/TensorFlow/CompiledFunction.h"

#include "Fallback.h"
#include "tensorspool/Analysis/Facts.h"
#include "tensorspool/TensorFlow/Profile.h"
#include "tensorspool/runtime/List.h"
#include "tensorspool/runtime/SharedVariables.h"
#include "tensorspool/runtime/Variable.h"
#include "tensorspool/runtime/Variants.h"
#include "tensorspool/runtime/WrongHint.h"
#include "tensorspool/runtime/cuda/Device.h"

namespace tensorspool::interop {

using namespace runtime;

namespace {

bool holds(const Tensor& handle, std::span<const TensorType> elements);

bool refines(const Shape& shape, const Shape& partial) { return merge(shape, partial) == shape; }

/// A forward function keeps such lists where its gradient asks only for their length.
bool isHollow(const Tensor& item) {
  const List* list = item.dtype() == DType::Variant && item.rank() == 0 ? item.object<List>() : nullptr;
  return list && !list->anySet();
}

bool isLike(const Tensor& item, std::span<const TensorType> types) {
  return item.dtype() == types[0].dtype && refines(item.shape(), types[0].shape) &&
         (isHollow(item) || holds(item, types.subspan(1)));
}

bool listHolds(const List& list, std::span<const TensorType> elements) {
  const auto& [dtype, shape] = elements[0];
  bool zerosSuit = dtype == DType::Variant || refines(list.declaredShape(), shape);
  if (list.dtype() != dtype || (list.isDense() && !refines(list.denseShape(), shape)))
    return false;
  if (list.isDense() && zerosSuit)
    return true;
  for (int64_t index = 0; index < list.length(); ++index)
    if (!(list.isSet(index) ? list.isDense() || isLike(list.get(index), elements) : zerosSuit))
      return false;
  return true;
}

/// Whether everything that can be read from a list or an optional is as Feed::elements says.
bool holds(const Tensor& handle, std::span<const TensorType> elements) {
  if (elements.empty())
    return true;
  if (handle.dtype() != DType::Variant || handle.rank() != 0)
    return false;
  if (const auto* list = handle.object<List>())
    return listHolds(*list, elements);
  if (const auto* optional = handle.object<Optional>(); optional && optional->values)
    return optional->values->size() == 1 && isLike(optional->values->front(), elements);
  return !handle.object<HostObject>(); // Reading from anything else is an error.
}

bool suit(std::span<const Tensor> arguments, std::span<const Feed> feeds) {
  return std::ranges::equal(arguments, feeds, [](const Tensor& argument, const Feed& feed) {
    return compatible(argument.shape(), feed.type.shape) && holds(argument, feed.elements);
  });
}

Source forFirstBuild(Source source) {
  source.hints = Doubted::AfterEffects;
  source.options.repeatsLongLoops = true;
  for (auto [feed, elements] : llvm::zip(source.signature.feeds, source.elements))
    feed.elements = elements;
  return source;
}

} // namespace

CompiledFunction::Build CompiledFunction::compile(Source source) {
  if (source.options.gpu)
    runtime::cuda::open(*source.options.gpu);
  std::unique_ptr<mlir::MLIRContext> context = makeContext();
  std::shared_ptr<Executable> executable = compileToMemory(*source.import(*context), source.options);
  return {std::make_shared<Source>(std::move(source)), std::move(executable)};
}

CompiledFunction::CompiledFunction(Source source)
    : CompiledFunction(compile(forFirstBuild(std::move(source)))) {}

CompiledFunction::CompiledFunction(Build build) {
  static std::atomic<int64_t> instances = 0;
  instance_ = ++instances;
  latest_ = first_ = &builds_.emplace_back(std::move(build));
  habits_ = std::make_unique<VariableHabits[]>(first_->source->signature.feeds.size());
  strings_ = std::make_unique<RepeatedStrings[]>(first_->source->signature.feeds.size());
}

std::shared_ptr<CompiledFunction> CompiledFunction::restarted() const {
  const Build* build = latest_;
  return std::shared_ptr<CompiledFunction>(new CompiledFunction(Build{build->source, build->executable}));
}

const CompiledFunction::Build& CompiledFunction::buildFor(std::span<const Tensor> arguments,
                                                          Doubted hints) const {
  auto suits = [&](const Build& build) {
    return build.source->hints >= hints && suit(arguments, build.source->signature.feeds);
  };
  if (const Build* build = latest_; suits(*build))
    return *build;
  std::scoped_lock lock(mutex_);
  if (suits(builds_.back()))
    return builds_.back();
  Source source = *builds_.back().source;
  for (auto [argument, feed] : llvm::zip(arguments, source.signature.feeds)) {
    if (!holds(argument, feed.elements))
      feed.elements.clear();
    if (!compatible(argument.shape(), feed.type.shape)) {
      feed.type.shape = commonShape(argument.shape(), feed.type.shape);
      hints = Doubted::All;
    }
  }
  source.hints = std::max(source.hints, hints);
  latest_ = &builds_.emplace_back(compileAgain(std::move(source)));
  return builds_.back();
}

const CompiledFunction::Build& CompiledFunction::exactBuildFor(std::span<const Tensor> arguments,
                                                               Doubted hints) const {
  const Build& general = buildFor(arguments, hints);
  if (!general.executable->report.gainsFromShapes())
    return general;
  std::scoped_lock lock(mutex_);
  for (const auto& [from, build] : exactBuilds_)
    if (from == &general && suit(arguments, build.source->signature.feeds))
      return build;
  if (exactBuilds_.size() == kMostExactShapes)
    return general;
  Source source = *general.source;
  for (auto [argument, feed] : llvm::zip(arguments, source.signature.feeds))
    if (!feed.variable && !holdsObjects(feed.type.dtype))
      feed.type.shape = argument.shape();
  return exactBuilds_.emplace_back(&general, compileAgain(std::move(source))).second;
}

CompiledFunction::Build CompiledFunction::compileAgain(Source source) const {
  Build build = compile(std::move(source));
  build.program = build.program.continuing(first_->program);
  return build;
}

std::vector<Tensor> CompiledFunction::call(std::vector<Owned<TF_Tensor>> inputs,
                                           const std::atomic<bool>& interrupt, bool* copiedFromDevice,
                                           std::span<TFE_TensorHandle* const> handles,
                                           std::span<const Tensor> onGpu) const {
  const std::vector<Feed>& feeds = first_->source->signature.feeds;
  require(inputs.size() == feeds.size(), "Expected ", feeds.size(), " arguments, but got ", inputs.size());
  Fallback fallback(instance_, first_->source->options.fallback, copiedFromDevice);
  SharedVariables variables(fallback);
  std::vector<Tensor> arguments;
  arguments.reserve(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index]) {
      arguments.push_back(onGpu[index]);
      continue;
    }
    // Under enable(), TensorFlow reads a variable that is never assigned, and passes its value.
    if (feeds[index].variable && TF_TensorType(inputs[index].get()) != DType::Resource) {
      arguments.push_back(
          Tensor::ofObject(DType::Resource, make<Variable>(fromTensorFlow(std::move(inputs[index])))));
      continue;
    }
    if (RepeatedStrings::suits(inputs[index].get())) {
      auto strings = strings_[index].import(std::move(inputs[index]));
      arguments.push_back(strings->copy);
      fallback.remember(std::move(strings));
      continue;
    }
    ArgumentUse use = report().arguments[index];
    bool isVariable = (use == ArgumentUse::ReadVariable || use == ArgumentUse::WrittenVariable) &&
                      feeds[index].variable && TF_TensorType(inputs[index].get()) == DType::Resource;
    uint64_t identity = isVariable ? identityOf(inputs[index].get()) : 0;
    Tensor& argument = arguments.emplace_back(fromTensorFlow(std::move(inputs[index])));
    if (isVariable && !handles.empty())
      fallback.remember(argument, handles[index]);
    if (isVariable)
      argument = variables.add(std::move(argument), identity, *feeds[index].variable,
                               use == ArgumentUse::WrittenVariable, habits_[index]);
  }
  const Build& build = exactBuildFor(arguments, Doubted::AfterEffects);
  // An op of TensorFlow's may wait for another call, which must then not wait for this one.
  if (report().hostOps.empty())
    variables.takeTurn(interrupt);
  auto run = [&](const Build& chosen) {
    ProfiledCall profiled(chosen.source, chosen.program);
    return variables.call(chosen.program, arguments, &interrupt);
  };
  try {
    return run(build);
  } catch (const WrongHint&) {
    if (build.source->hints == Doubted::All || variables.hasHadEffect())
      throw;
  }
  return run(exactBuildFor(arguments, Doubted::All));
}

} // namespace tensorspool::interop
