// A kernel runs one TensorFlow op on tensors of any shape, and checks them as TensorFlow does. Generated code
// calls it where the op has no inline form, and to word the error when an inline check fails. The compiler
// calls it to fold constants.
#pragma once

#include "tensorspool/runtime/Attributes.h"

#include <mutex>
#include <span>

namespace tensorspool::runtime {

/// One op at one place in a program.
struct Site {
  Origin origin;
  Attributes attributes;
  std::vector<DType> resultTypes;
  bool onHost = false; ///< Handed to TensorFlow.
};

/// A variant or resource element that belongs to TensorFlow, such as a lookup table or a dataset.
struct HostObject : Object {};

/// Whoever called the program.
class Host {
public:
  virtual ~Host() = default;
  /// Runs the op with TensorFlow's kernel. Throws Error.
  virtual void run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) = 0;
};

/// What a site keeps from one call of its program to the next, such as a random generator's position.
struct SiteState {
  std::mutex mutex;
  Ref<Object> value;
};

class KernelCall {
public:
  /// Bit i of `donated` says that input i is dead after this call.
  KernelCall(const Site& site, std::span<Tensor* const> inputs, uint64_t donated, std::span<Tensor> outputs,
             SiteState* state = nullptr, Host* host = nullptr)
      : site_(site), inputs_(inputs), donated_(donated), outputs_(outputs), state_(state), host_(host) {}

  const Site& site() const { return site_; }
  const Attributes& attributes() const { return site_.attributes; }
  template <class T>
  const T& attribute(std::string_view name) const {
    return site_.attributes.get<T>(name);
  }

  int inputCount() const { return static_cast<int>(inputs_.size()); }
  const Tensor& input(int index) const {
    require(index < inputCount(), "Expected more than ", inputCount(), " inputs");
    return *inputs_[index];
  }
  /// The input as a value to keep or update. If the program has no further use for it, the result is its only
  /// reference, and input(index) must not be read again.
  Tensor take(int index) {
    const Tensor& tensor = input(index);
    if (index < 64 && (donated_ >> index & 1) && tensor.owner())
      return std::move(*inputs_[index]);
    return tensor;
  }

  int outputCount() const { return static_cast<int>(outputs_.size()); }
  DType outputType(int index) const { return site_.resultTypes.at(index); }
  Tensor& setOutput(int index, Tensor tensor) {
    require(index < outputCount(), "Expected more than ", outputCount(), " outputs");
    return outputs_[index] = std::move(tensor);
  }
  /// Allocates an output of the site's type. Its numbers start uninitialised.
  Tensor& output(int index, const Shape& shape) { return setOutput(index, Tensor(outputType(index), shape)); }

  /// Only for stateful ops.
  SiteState& state() const { return *state_; }
  /// Lets TensorFlow run the op, as it must where an input is a HostObject.
  void runOnHost();

private:
  const Site& site_;
  std::span<Tensor* const> inputs_;
  uint64_t donated_;
  std::span<Tensor> outputs_;
  SiteState* state_;
  Host* host_;
};

struct Kernel {
  std::string_view op;
  void (*run)(KernelCall&);
  /// Whether this kernel covers an op with these attributes (its dtypes, its data format). Null means always.
  bool (*accepts)(const Attributes&) = nullptr;
};

struct KernelFamily {
  std::string_view name;
  std::span<const Kernel> kernels;
};

std::span<const KernelFamily> kernelFamilies();
/// Null where the op has no kernel.
const Kernel* findKernel(std::string_view op);

} // namespace tensorspool::runtime
