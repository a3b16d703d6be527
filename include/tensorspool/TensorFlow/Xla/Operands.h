// Arguments and results, to and from the static tensors that Xla/Bufferize.h describes. Tensors and variables
// stay on their device; lists pass through the host.
#pragma once

#include "tensorspool/Import/ImportGraph.h"
#include "tensorspool/TensorFlow/Eager.h"
#include "tensorspool/TensorFlow/Xla/GeneratorLease.h"
#include "tensorspool/Xla/Bufferize.h"

namespace tensorspool::interop {

/// Sizes are padded to a power of two from 16 up, so that many of them share a program.
int64_t paddedSize(int64_t size);

/// What one call passes to a plan.
struct Operands {
  /// Reads the variables. `device` is where to run ops, or empty for TensorFlow's choice.
  Operands(std::vector<Handle> inputs, llvm::ArrayRef<Feed> feeds, std::string device);
  /// With each tensor padded as its entry in `wider` says.
  Operands padded(std::vector<xla::Argument> wider) const;
  /// What to run a plan with such results on. Leases the generators that it draws from.
  std::vector<Handle> tensorsFor(llvm::ArrayRef<xla::Result> results) const;
  /// Stores the variables that a run has changed. Then gives its results, or throws its error.
  std::vector<Handle> finish(const xla::Bufferized& program, llvm::ArrayRef<Handle> outputs,
                             llvm::ArrayRef<int64_t> header) const;

  std::vector<Handle> inputs;
  std::string device;
  std::vector<xla::Argument> arguments;
  /// Those that hold each argument.
  std::vector<std::vector<Handle>> tensors;
  /// By argument. Padded copies share them.
  std::shared_ptr<std::map<int, GeneratorLease>> leases = std::make_shared<std::map<int, GeneratorLease>>();
};

int64_t freshSeed();
/// An op on that device, which may be empty.
EagerOp opOn(const std::string& device, const char* name, llvm::ArrayRef<Handle> inputs);
Handle handleFor(const runtime::Tensor& tensor);
runtime::Tensor valueOf(const Handle& handle);
Handle integersFor(llvm::ArrayRef<int64_t> values);

} // namespace tensorspool::interop
