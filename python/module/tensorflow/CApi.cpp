#include "CApi.h"

#include "tensorspool/runtime/Error.h"

#include <dlfcn.h>

namespace tensorspool::python {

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
#include "CApi.def"
  // The names of these spell out their types, so another signature cannot match.
  EagerTensor_Handle =
      reinterpret_cast<decltype(EagerTensor_Handle)>(find("_Z18EagerTensor_HandlePK7_object"));
  EagerTensorFromHandle = reinterpret_cast<decltype(EagerTensorFromHandle)>(
      find("_Z21EagerTensorFromHandleP16TFE_TensorHandleb"));
  serializeResourceHandle = reinterpret_cast<decltype(serializeResourceHandle)>(
      find("_ZNK10tensorflow14ResourceHandle17SerializeAsStringB5cxx11Ev"));
}

} // namespace tensorspool::python
