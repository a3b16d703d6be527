// Giving TensorFlow an op with a kernel. These throw runtime::Error, and need no GIL.
#pragma once

#include "tensorspool/TensorFlow/Values.h"

#include <functional>
#include <variant>

namespace tensorspool::interop {

struct OpDefinition {
  const char* name;
  std::vector<const char*> inputs, outputs, attributes;
  bool isStateful = false;
  /// Whether it may be placed on an accelerator too. Its kernel still sees its tensors on the host.
  bool runsAnywhere = false;
};

using Compute = void (*)(void*, TF_OpKernelContext*);
/// The op ends when the callback is run, on any thread.
using ComputeLater = void (*)(void*, TF_OpKernelContext*, TF_AsyncOpKernelDoneCallback*);

void registerOp(const OpDefinition& definition, void* (*create)(TF_OpKernelConstruction*),
                std::variant<Compute, ComputeLater> compute, void (*destroy)(void*));

std::string attribute(TF_OpKernelConstruction* construction, const char* name);
/// Empty if the node lacks it.
std::string optionalAttribute(TF_OpKernelConstruction* construction, const char* name);

std::vector<Owned<TF_Tensor>> inputsOf(TF_OpKernelContext* context);
void setOutput(TF_OpKernelContext* context, int index, const TF_Tensor* tensor);

/// The status of the exception being handled. `placeOf` says what to add about the op that failed.
Status currentFailure(const std::function<std::string(const runtime::Origin&)>& placeOf = {});

} // namespace tensorspool::interop
