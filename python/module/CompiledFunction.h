#pragma once

#include "Source.h"
#include "Values.h"

namespace tensorspool::python {

/// A traced function as native code, which takes TensorFlow's tensors. Needs no GIL.
class CompiledFunction {
public:
  /// Compiles the source, unless a function with this key is still in use.
  static std::shared_ptr<CompiledFunction> shared(const std::string& key, const Source& source);
  explicit CompiledFunction(const Source& source);

  const CompileReport& report() const { return executable_->report; }
  std::span<const runtime::TensorType> argumentTypes() const {
    return executable_->program.image().arguments;
  }

  /// Sets `*copiedFromDevice` if a variable lives on an accelerator.
  std::vector<runtime::Tensor> call(std::vector<Owned<TF_Tensor>> inputs, const std::atomic<bool>& interrupt,
                                    bool* copiedFromDevice = nullptr) const;

private:
  std::unique_ptr<Executable> executable_;
  std::vector<Feed> feeds_;
};

} // namespace tensorspool::python
