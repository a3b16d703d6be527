// The part of NVIDIA's driver that we call. It is opened at run time, so nothing needs its header or library.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorspool::runtime::cuda {

/// CUresult.
enum class Status : int {
  Success = 0,
  OutOfMemory = 2,
  NotInitialised = 3,
  NoDevice = 100,
  NotReady = 600,
};

enum class DeviceAttribute : int { Multiprocessors = 16, MajorVersion = 75, MinorVersion = 76 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };

/// A context, module, function, stream or event.
using Handle = void*;
/// All our work goes to the context's default stream. That orders it with the reuse of freed memory, and it
/// is the stream for which DLPack's producers make their data ready.
inline constexpr Handle kStream = nullptr;

/// Throws the Error that a failed call stands for.
void check(Status status, const char* function);
void* symbolOfDriver(const char* name);

template <class... Arguments>
struct DriverFunction {
  void operator()(Arguments... arguments) const { check(attempt(arguments...), name); }

  const char* name;
  Status (*attempt)(Arguments...) = reinterpret_cast<decltype(attempt)>(symbolOfDriver(name));
};

struct Driver {
  template <class... Arguments>
  using Function = DriverFunction<Arguments...>;

  Function<unsigned> init{"cuInit"};
  Function<Status, const char**> errorText{"cuGetErrorString"};
  Function<int*> countDevices{"cuDeviceGetCount"};
  Function<int*, int> device{"cuDeviceGet"};
  Function<int*, DeviceAttribute, int> attribute{"cuDeviceGetAttribute"};

  Function<Handle*, int> retainPrimaryContext{"cuDevicePrimaryCtxRetain"};
  Function<Handle> pushContext{"cuCtxPushCurrent_v2"};
  Function<Handle*> popContext{"cuCtxPopCurrent_v2"};
  Function<> waitForContext{"cuCtxSynchronize"};
  Function<Handle> waitForStream{"cuStreamSynchronize"};

  Function<void**, size_t> allocate{"cuMemAlloc_v2"};
  Function<void*> free{"cuMemFree_v2"};
  Function<void**, size_t, unsigned> allocatePinned{"cuMemHostAlloc"};
  Function<void**, void*, unsigned> addressOfPinned{"cuMemHostGetDevicePointer_v2"};
  Function<void*, const void*, size_t, Handle> copyToDevice{"cuMemcpyHtoDAsync_v2"};
  Function<void*, const void*, size_t> copyToHost{"cuMemcpyDtoH_v2"};
  Function<void*, const void*, size_t, Handle> copyWithin{"cuMemcpyDtoDAsync_v2"};
  Function<void*, unsigned, size_t, Handle> fillWords{"cuMemsetD32Async"};

  Function<Handle*, const void*, unsigned, JitOption*, void**> loadModule{"cuModuleLoadDataEx"};
  Function<Handle> unloadModule{"cuModuleUnload"};
  Function<Handle*, Handle, const char*> findFunction{"cuModuleGetFunction"};
  Function<int*, Handle, int, size_t> residentBlocks{"cuOccupancyMaxActiveBlocksPerMultiprocessor"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**,
           void**>
      launch{"cuLaunchKernel"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**>
      launchTogether{"cuLaunchCooperativeKernel"};

  Function<Handle*, unsigned> createEvent{"cuEventCreate"};
  Function<Handle, Handle> recordEvent{"cuEventRecord"};
  Function<Handle> queryEvent{"cuEventQuery"};
};

/// Throws FailedPrecondition where there is no driver or no GPU, and in a forked child of a process that has
/// used them.
const Driver& driver();
/// Whether this is such a child, which must not even free what it has inherited.
bool isForkedChild();

} // namespace tensorspool::runtime::cuda
