#include "tensorspool/TensorFlow/CApi.h"

#include "tensorspool/runtime/Error.h"

#include <dlfcn.h>

namespace tensorspool::interop {

void loadCApi(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  auto find = [&](const char* name) {
    void* address = library ? dlsym(library, name) : nullptr;
    if (!address)
      runtime::fail(runtime::Code::Unimplemented,
                    "tensorspool does not work with this TensorFlow, which lacks ", name,
                    ". Install tensorspool[tensorflow].");
    return address;
  };
#define FUNCTION(result, name, ...) name = reinterpret_cast<decltype(name)>(find(#name));
#include "tensorspool/TensorFlow/CApi.def"
  // The names of these spell out their parameters, so another signature cannot match.
  auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(find(name));
  };
  bind(EagerTensor_Handle, "_Z18EagerTensor_HandlePK7_object");
  bind(EagerTensorFromHandle, "_Z21EagerTensorFromHandleP16TFE_TensorHandleb");
  bind(serializeResourceHandle, "_ZNK10tensorflow14ResourceHandle17SerializeAsStringB5cxx11Ev");
  bind(colocationExemptions, "_ZN10tensorflow32InputColocationExemptionRegistry6GlobalEv");
  bind(exemptFromColocation,
       "_ZN10tensorflow32InputColocationExemptionRegistry8RegisterERKNSt7__cxx1112basic_"
       "stringIcSt11char_traitsIcESaIcEEE");
}

} // namespace tensorspool::interop
