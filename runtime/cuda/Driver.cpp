#include "Driver.h"

#include "tensorspool/runtime/Error.h"

#include <atomic>
#include <dlfcn.h>
#include <pthread.h>

namespace tensorspool::runtime::cuda {
namespace {

std::atomic<bool> wasForked;

void* openLibrary() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    fail(Code::FailedPrecondition,
         "device=\"cuda\" needs NVIDIA's driver, which could not be loaded: ", dlerror());
  return library;
}

std::string textOf(Status status) {
  static const decltype(Driver::errorText) errorText{"cuGetErrorString"};
  const char* text = nullptr;
  errorText.attempt(status, &text);
  return text ? text : "error " + std::to_string(static_cast<int>(status));
}

Driver start() {
  Driver calls;
  Status status = calls.init.attempt(0);
  if (status == Status::NoDevice)
    fail(Code::FailedPrecondition, "device=\"cuda\" needs an NVIDIA GPU, and the driver finds none. "
                                   "CUDA_VISIBLE_DEVICES may be hiding it");
  if (status != Status::Success)
    fail(Code::FailedPrecondition, "NVIDIA's driver could not be started: ", textOf(status),
         status == Status::NotInitialised ? ". This process may be a fork of one that has used the GPU" : "");
  pthread_atfork(nullptr, nullptr, [] { wasForked = true; });
  return calls;
}

} // namespace

void* symbolOfDriver(const char* name) {
  static void* const library = openLibrary();
  void* symbol = dlsym(library, name);
  if (!symbol)
    fail(Code::FailedPrecondition, "NVIDIA's driver lacks ", name, ". Install one for CUDA 12.0 or later");
  return symbol;
}

void check(Status status, const char* function) {
  if (status != Status::Success)
    fail(status == Status::OutOfMemory ? Code::ResourceExhausted : Code::Internal,
         "NVIDIA's driver failed in ", function, ": ", textOf(status));
}

bool isForkedChild() { return wasForked; }

const Driver& driver() {
  if (wasForked)
    fail(Code::FailedPrecondition,
         "This process is a fork of one that has used the GPU, so NVIDIA's driver does not serve it. "
         "Start processes with multiprocessing's \"spawn\" method, or before the first use of the GPU");
  static const Driver calls = start();
  return calls;
}

} // namespace tensorspool::runtime::cuda
