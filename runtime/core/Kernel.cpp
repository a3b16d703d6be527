#include "tensorspool/runtime/Kernel.h"

#include "tensorspool/runtime/KernelTables.h"

#include <unordered_map>

namespace tensorspool::runtime {

void KernelCall::runOnHost() {
  if (!host_)
    fail(Code::Unimplemented, site_.origin.op, " needs TensorFlow here, and is being run without it");
  std::vector<Tensor> inputs;
  inputs.reserve(inputs_.size());
  for (const Tensor* input : inputs_)
    inputs.push_back(*input);
  host_->run(site_, inputs, outputs_);
}

const Kernel* findKernel(std::string_view op) {
  static const auto& byName = *[] {
    auto* table = new std::unordered_map<std::string_view, const Kernel*>;
    for (const auto* linked = kLinkedKernelTables; *linked; ++linked)
      for (const Kernel& kernel : (*linked)())
        table->emplace(kernel.op, &kernel);
    return table;
  }();
  auto found = byName.find(op);
  return found == byName.end() ? nullptr : found->second;
}

} // namespace tensorspool::runtime
