// The part of TensorFlow's C API that we call. It is looked up in the TensorFlow that the process has loaded,
// so building needs neither its headers nor its libraries.
#pragma once

#include "tensorspool/runtime/DType.h"

#include <cstddef>
#include <functional>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <string>

using PyObject = struct _object; // NOLINT(bugprone-reserved-identifier)

namespace tensorspool::interop {

/// A kernel is handed one that lives only until it returns, so it has to keep a copy.
using TF_AsyncOpKernelDoneCallback = std::function<void()>;
struct TF_Buffer {
  const void* data;
  size_t length;
  void (*deallocate)(void* data, size_t length);
};
struct TF_Graph;
struct TF_GraphProperties;
struct TF_GrapplerItem;
struct TF_ImportGraphDefOptions;
struct TF_KernelBuilder;
struct TF_OpDefinitionBuilder;
struct TF_Operation;
struct TF_OpKernelConstruction;
struct TF_OpKernelContext;
struct TF_ShapeInferenceContext;
struct TF_Status;
struct TF_Tensor;
struct TFE_Context;
struct TFE_Op;
struct TFE_TensorHandle;
struct TF_Output {
  TF_Operation* operation;
  int index;
};
struct TF_StringView {
  const char* data;
  size_t length;
};
struct TF_TString {
  alignas(8) char opaque[24];
};
using TF_DataType = runtime::DType;
enum class TF_AttrType : int { String, Int, Float, Bool, Type, Shape, Tensor, Placeholder, Function };

#define FUNCTION(result, name, ...) inline result (*name)(__VA_ARGS__);
#include "tensorspool/TensorFlow/CApi.def"

/// These two wrap and unwrap Python's eager tensors. The second takes the handle over.
inline TFE_TensorHandle* (*EagerTensor_Handle)(const PyObject*);
inline PyObject* (*EagerTensorFromHandle)(TFE_TensorHandle*, bool isPacked);
/// The ResourceHandleProto of an element of a resource tensor.
inline std::string (*serializeResourceHandle)(const void*);

/// The ops that may take resources of other devices than their own, and how to add one.
inline void* (*colocationExemptions)();
inline void (*exemptFromColocation)(void* exemptions, const std::string& op);

/// The context in which Python's TensorFlow runs ops.
inline TFE_Context* startedEagerContext;
/// Has Python set it. That takes the GIL.
inline void (*startEagerContext)();
/// A program that uses only sessions may never need it, and may have set its devices up in another way.
inline TFE_Context* eagerContext() {
  if (!startedEagerContext)
    startEagerContext();
  return startedEagerContext;
}

/// Finds the functions in the loaded library at `path` or in those it needs. Throws runtime::Error.
void loadCApi(const std::string& path);
/// The part of that which finds the five above. One that is missing throws when it is called, or is null.
void bindCppSymbols(llvm::function_ref<void*(const char*)> find);
/// Throws for what a missing symbol costs.
[[noreturn]] void lacks(const char* feature);

} // namespace tensorspool::interop
