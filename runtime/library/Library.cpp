// The C interface of a compiled model. exports.c.in gives these functions their public names.
#include "tensorspool/runtime/CpuFeatures.h"
#include "tensorspool/runtime/ModelState.h"
#include "tensorspool/runtime/Serialize.h"
#include "tensorspool/runtime/Threads.h"
#include "types.h"

using namespace tensorspool::runtime;

namespace {

/// All instances share one copy of the weights, and of the tables that do not change.
struct Shared {
  explicit Shared(std::string_view bytes)
      : image(deserialize(bytes)), contents(ModelContents::atEndOf(image.constants)) {}
  const ProgramImage image;
  const ModelContents contents;
};

struct Instance {
  std::shared_ptr<const Shared> shared;
  Program program;
  ModelState state;
  std::vector<std::string_view> inputNames;
  std::vector<Tensor> outputs;
  std::vector<std::vector<tensorspool_string>> outputStrings;
};

thread_local std::string lastMessage;

template <class Action>
int statusOf(Action action) noexcept {
  try {
    action();
    return TENSORSPOOL_OK;
  } catch (Error& error) {
    if (error.origin.op.starts_with('_')) // The compiler's own, whose name would mean nothing to the user.
      error.origin.op = "node";
    lastMessage = describe(error);
    return static_cast<int>(error.code);
  } catch (const std::bad_alloc&) {
    lastMessage = "Out of memory";
    return TENSORSPOOL_RESOURCE_EXHAUSTED;
  } catch (const std::exception& error) {
    lastMessage = error.what();
    return TENSORSPOOL_INTERNAL;
  }
}

std::shared_ptr<const Shared> share(std::string_view bytes) {
  static std::mutex mutex;
  static std::weak_ptr<const Shared> inUse;
  std::lock_guard lock(mutex);
  std::shared_ptr<const Shared> shared = inUse.lock();
  if (!shared)
    inUse = shared = std::make_shared<Shared>(bytes);
  return shared;
}

void checkCpu(const char* features) {
  std::istringstream names(features);
  std::string missing;
  for (std::string name; names >> name;)
    if (!hasCpuFeature(name))
      missing += (missing.empty() ? "" : ", ") + name;
  if (!missing.empty())
    fail(Code::FailedPrecondition, "The library needs a CPU with ", missing,
         ". Compile the model again with --cpu");
}

void copyStrings(std::string_view name, const tensorspool_string* strings, Tensor& tensor) {
  for (int64_t index = 0; index < tensor.size(); ++index) {
    auto [data, size] = strings[index];
    require(size == 0 || (size > 0 && data), "String ", index, " of the input '", name,
            "' has no data, or a negative size");
    if (size > 0)
      tensor.setObject(index, make<String>(std::string(data, size)));
  }
}

std::vector<tensorspool_string> viewStrings(const Tensor& tensor) {
  std::vector<tensorspool_string> strings(tensor.size(), {"", 0});
  for (int64_t index = 0; index < tensor.size(); ++index)
    if (const auto* string = tensor.object<String>(index))
      strings[index] = {string->text.c_str(), std::ssize(string->text)};
  return strings;
}

Tensor copyInput(std::string_view name, const TensorType& type, const tensorspool_tensor& input) {
  require(input.rank == 0 || (input.rank > 0 && input.shape), "The input '", name, "' has no shape");
  Shape shape(std::span(input.shape, input.rank));
  require(shape.isFull(), "The input '", name, "' has a negative size");
  checkInput(name, type, static_cast<DType>(input.dtype), shape);
  Tensor tensor(type.dtype, shape);
  require(input.data || tensor.size() == 0, "The input '", name, "' has no data");
  if (const auto* bytes = static_cast<const char*>(input.data); type.dtype == DType::Bool)
    std::copy_n(bytes, tensor.bytes(), tensor.data<bool>());
  else if (type.dtype == DType::String)
    copyStrings(name, static_cast<const tensorspool_string*>(input.data), tensor);
  else
    std::copy_n(bytes, tensor.bytes(), tensor.data<char>());
  return tensor;
}

} // namespace

extern "C" {

int tensorspool_create(int version, const char* cpuFeatures, const char* imageBegin, const char* imageEnd,
                       const char* inputNames, Program::Entry entry, void** model) {
  return statusOf([&] {
    require(model, "Expected a place for the model, but got a null pointer");
    *model = nullptr;
    if (version != TENSORSPOOL_INTERFACE_VERSION)
      fail(Code::FailedPrecondition, "The library has interface version ", TENSORSPOOL_INTERFACE_VERSION,
           ", but the caller was built for version ", version);
    checkCpu(cpuFeatures);
    std::shared_ptr<const Shared> shared = share({imageBegin, imageEnd});
    std::unique_ptr<Instance> instance(new Instance{shared, Program(shared->image, entry)});
    for (const TensorType& type : shared->image.arguments)
      if (type.dtype != DType::Resource)
        inputNames += instance->inputNames.emplace_back(inputNames).size() + 1;
    instance->state.start(shared->contents, /*changes=*/true);
    *model = instance.release();
  });
}

void tensorspool_destroy(void* model) { delete static_cast<Instance*>(model); }

int tensorspool_run(void* model, const tensorspool_tensor* inputs, tensorspool_tensor* outputs) {
  return statusOf([&] {
    auto* instance = static_cast<Instance*>(model);
    require(instance && (outputs || instance->shared->image.results.empty()) &&
                (inputs || instance->inputNames.empty()),
            "Expected a model, inputs and outputs, but got a null pointer");
    std::vector<Tensor> arguments;
    for (size_t index = 0; index < instance->inputNames.size(); ++index)
      arguments.push_back(
          copyInput(instance->inputNames[index], instance->shared->image.arguments[index], inputs[index]));
    instance->outputs.clear();
    instance->outputs = instance->state.run(instance->program, std::move(arguments));
    instance->outputStrings.clear();
    for (const Tensor& output : instance->outputs) {
      const void* data = output.data();
      if (output.dtype() == DType::String)
        data = instance->outputStrings.emplace_back(viewStrings(output)).data();
      *outputs++ = {static_cast<int32_t>(output.dtype()), output.rank(), output.shape().begin(), data};
    }
  });
}

void tensorspool_reset(void* model) {
  if (model)
    statusOf([&] { static_cast<Instance*>(model)->state.reset(); });
}

const char* tensorspool_message() { return lastMessage.c_str(); }

void tensorspool_set_thread_count(int count) { setThreadCount(std::max(count, 0)); }
}
