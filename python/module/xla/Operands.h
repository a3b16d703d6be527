// Arguments and results, to and from the static tensors that Xla/Bufferize.h describes. Tensors and variables
// stay on their device; lists pass through the host.
#pragma once

#include "tensorflow/Eager.h"
#include "tensorspool/Import/ImportGraph.h"
#include "tensorspool/Xla/Bufferize.h"

namespace tensorspool::python {

/// Sizes are padded to a power of two from 16 up, so that many of them share a program.
int64_t paddedSize(int64_t size);

/// What one call passes to a plan.
struct Operands {
  /// Reads the variables. `device` is where to run ops, or empty for TensorFlow's choice.
  Operands(std::vector<Handle> inputs, llvm::ArrayRef<Feed> feeds, std::string device);
  /// With each tensor padded as its entry in `wider` says.
  Operands padded(std::vector<xla::Argument> wider) const;
  /// Gives the results of a run that succeeded, and stores the variables that it changed.
  std::vector<Handle> finish(llvm::ArrayRef<xla::Result> results, llvm::ArrayRef<Handle> outputs,
                             llvm::ArrayRef<int64_t> header) const;

  std::vector<Handle> inputs;
  std::string device;
  std::vector<xla::Argument> arguments;
  /// Those that hold each argument.
  std::vector<std::vector<Handle>> tensors;
};

Handle handleFor(const runtime::Tensor& tensor);
runtime::Tensor valueOf(const Handle& handle);
Handle integersFor(llvm::ArrayRef<int64_t> values);

} // namespace tensorspool::python
