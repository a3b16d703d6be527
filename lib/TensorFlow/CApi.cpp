#include "tensorspool/TensorFlow/CApi.h"

#include "tensorspool/runtime/Error.h"

#include <dlfcn.h>

namespace tensorspool::interop {

constexpr char kEagerCalls[] = "be called eagerly, but only from a tf.function or under enable()";

void loadCApi(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  auto find = [&](const char* name) { return library ? dlsym(library, name) : nullptr; };
#define FUNCTION(result, name, ...)                                                                          \
  name = reinterpret_cast<decltype(name)>(find(#name));                                                      \
  if (!name)                                                                                                 \
    runtime::fail(runtime::Code::Unimplemented,                                                              \
                  "tensorspool does not work with this TensorFlow, which lacks " #name                       \
                  ". Install tensorspool[tensorflow].");
#include "tensorspool/TensorFlow/CApi.def"
  bindCppSymbols(find);
}

void bindCppSymbols(llvm::function_ref<void*(const char*)> find) {
  // The names of these spell out their parameters, so another signature cannot match.
  auto bind = [&]<class Function>(Function& function, const char* name,
                                  std::type_identity_t<Function> missing) {
    void* address = find(name);
    function = address ? reinterpret_cast<Function>(address) : missing;
  };
  bind(EagerTensor_Handle, "_Z18EagerTensor_HandlePK7_object",
       [](const PyObject*) -> TFE_TensorHandle* { lacks(kEagerCalls); });
  bind(EagerTensorFromHandle, "_Z21EagerTensorFromHandleP16TFE_TensorHandleb",
       [](TFE_TensorHandle* handle, bool) -> PyObject* {
         TFE_DeleteTensorHandle(handle);
         lacks(kEagerCalls);
       });
  bind(serializeResourceHandle, "_ZNK10tensorflow14ResourceHandle17SerializeAsStringB5cxx11Ev", nullptr);
  bind(colocationExemptions, "_ZN10tensorflow32InputColocationExemptionRegistry6GlobalEv", nullptr);
  bind(exemptFromColocation,
       "_ZN10tensorflow32InputColocationExemptionRegistry8RegisterERKNSt7__cxx1112basic_"
       "stringIcSt11char_traitsIcESaIcEEE",
       nullptr);
}

void lacks(const char* feature) {
  runtime::fail(runtime::Code::Unimplemented, "With this build of TensorFlow, compiled code cannot ", feature,
                ". Install tensorspool[tensorflow].");
}

} // namespace tensorspool::interop
