// The C interface of a compiled model. exports.c.in gives these functions their public names.
#include "tensorspool/runtime/ModelState.h"
#include "tensorspool/runtime/Serialize.h"
#include "tensorspool/runtime/Threads.h"
#include "types.h"

using namespace tensorspool::runtime;

namespace {

struct Instance {
  std::shared_ptr<const ProgramImage> image;
  Program program;
  ModelState state;
  std::vector<std::string_view> inputNames;
  std::vector<Tensor> outputs;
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

/// All instances share one copy of the weights.
std::shared_ptr<const ProgramImage> sharedImage(std::string_view bytes) {
  static std::mutex mutex;
  static std::weak_ptr<const ProgramImage> shared;
  std::lock_guard lock(mutex);
  std::shared_ptr<const ProgramImage> image = shared.lock();
  if (!image)
    shared = image = std::make_shared<ProgramImage>(deserialize(bytes));
  return image;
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
  else
    std::copy_n(bytes, tensor.bytes(), tensor.data<char>());
  return tensor;
}

} // namespace

extern "C" {

int tensorspool_create(int version, const char* missingFeature, const char* imageBegin, const char* imageEnd,
                       const char* inputNames, Program::Entry entry, void** model) {
  return statusOf([&] {
    require(model, "Expected a place for the model, but got a null pointer");
    *model = nullptr;
    if (version != TENSORSPOOL_INTERFACE_VERSION)
      fail(Code::FailedPrecondition, "The library has interface version ", TENSORSPOOL_INTERFACE_VERSION,
           ", but the caller was built for version ", version);
    if (missingFeature)
      fail(Code::FailedPrecondition, "The library needs a CPU with ", missingFeature,
           ". Compile the model again with --cpu");
    std::shared_ptr<const ProgramImage> image = sharedImage({imageBegin, imageEnd});
    std::unique_ptr<Instance> instance(new Instance{image, Program(*image, entry)});
    for (const TensorType& type : image->arguments)
      if (type.dtype != DType::Resource)
        inputNames += instance->inputNames.emplace_back(inputNames).size() + 1;
    int64_t variableCount = std::ssize(image->arguments) - std::ssize(instance->inputNames);
    instance->state.start({image->constants.end() - variableCount, image->constants.end()});
    *model = instance.release();
  });
}

void tensorspool_destroy(void* model) { delete static_cast<Instance*>(model); }

int tensorspool_run(void* model, const tensorspool_tensor* inputs, tensorspool_tensor* outputs) {
  return statusOf([&] {
    auto* instance = static_cast<Instance*>(model);
    require(instance && outputs && (inputs || instance->inputNames.empty()),
            "Expected a model, inputs and outputs, but got a null pointer");
    std::vector<Tensor> arguments;
    for (size_t index = 0; index < instance->inputNames.size(); ++index)
      arguments.push_back(
          copyInput(instance->inputNames[index], instance->image->arguments[index], inputs[index]));
    instance->outputs.clear();
    instance->outputs = instance->state.run(instance->program, std::move(arguments));
    for (const Tensor& output : instance->outputs)
      *outputs++ = {static_cast<int32_t>(output.dtype()), output.rank(), output.shape().begin(),
                    output.data()};
  });
}

void tensorspool_reset(void* model) {
  if (model)
    static_cast<Instance*>(model)->state.reset();
}

const char* tensorspool_message() { return lastMessage.c_str(); }

void tensorspool_set_thread_count(int count) { setThreadCount(std::max(count, 0)); }
}
