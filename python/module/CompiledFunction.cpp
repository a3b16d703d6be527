#include "CompiledFunction.h"

#include "Fallback.h"

namespace tensorspool::python {

using namespace runtime;

std::shared_ptr<CompiledFunction> CompiledFunction::shared(const std::string& key, const Source& source) {
  static std::mutex mutex;
  static auto& live = *new std::map<std::string, std::weak_ptr<CompiledFunction>>;
  std::unique_lock lock(mutex);
  std::erase_if(live, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<CompiledFunction> function = live[key].lock();
  if (!function) {
    lock.unlock();
    function = std::make_shared<CompiledFunction>(source);
    lock.lock();
    live[key] = function;
  }
  return function;
}

CompiledFunction::CompiledFunction(const Source& source) : feeds_(source.signature.feeds) {
  std::unique_ptr<mlir::MLIRContext> context = makeContext();
  executable_ = compileToMemory(*source.import(*context), source.options);
}

std::vector<Tensor> CompiledFunction::call(std::vector<Owned<TF_Tensor>> inputs,
                                           const std::atomic<bool>& interrupt, bool* copiedFromDevice) const {
  require(inputs.size() == feeds_.size(), "Expected ", feeds_.size(), " arguments, but got ", inputs.size());
  Variables variables;
  std::vector<Tensor> arguments;
  arguments.reserve(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    ArgumentUse use = report().arguments[index];
    bool isVariable = (use == ArgumentUse::ReadVariable || use == ArgumentUse::WrittenVariable) &&
                      feeds_[index].variable && TF_TensorType(inputs[index].get()) == DType::Resource;
    arguments.push_back(isVariable ? variables.add(std::move(inputs[index]), feeds_[index].variable->dtype,
                                                   use == ArgumentUse::WrittenVariable)
                                   : fromTensorFlow(std::move(inputs[index])));
  }
  // An op of TensorFlow's may wait for another call, which must then not wait for this one.
  if (report().hostOps.empty())
    variables.lock(interrupt);
  variables.load(copiedFromDevice);

  Fallback fallback(variables);
  std::vector<Tensor> results;
  try {
    results = executable_->program.run(std::move(arguments), {.host = &fallback, .interrupt = &interrupt});
  } catch (...) {
    variables.store();
    throw;
  }
  variables.store();
  for (Tensor& result : results)
    if (result.dtype() == DType::Resource)
      result = variables.withoutCell(std::move(result));
  return results;
}

} // namespace tensorspool::python
