// Tensors in the memory of an NVIDIA GPU. Such a tensor's data is an address that the host must not follow.
#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <optional>
#include <string_view>

namespace tensorspool::runtime::cuda {

/// Nothing for "cpu", 0 for "cuda" and N for "cuda:N". Throws InvalidArgument for any other name.
std::optional<int> deviceNamed(std::string_view name);
/// Throws the reason why that GPU cannot be used, if there is one.
void open(int device);

/// Uninitialised. Throws ResourceExhausted.
Tensor allocateOn(int device, DType dtype, const Shape& shape);
/// Someone else's memory on that GPU, which outlives the tensor and is never written.
Tensor borrowOn(int device, DType dtype, const Shape& shape, const void* address);
bool isOnDevice(const Tensor& tensor);

/// Lets a kernel read and write four numbers at once.
inline constexpr int kOperandAlignment = 16;
/// Each of these gives the tensor itself if it is there already, and is so aligned.
Tensor toDevice(int device, Tensor tensor);
Tensor toHost(Tensor tensor);
/// A tensor on the GPU that nothing else refers to, and that is complete when this returns. Its new owner may
/// use it on any stream, and let go of it while that work is pending.
Tensor handOver(int device, Tensor tensor);

/// Of the whole process, so far.
struct Activity {
  int64_t launches, bytesToDevice, bytesToHost;
  /// Launches whose work the CPU then had to repeat.
  int64_t givenUp;
};
Activity activity();

} // namespace tensorspool::runtime::cuda
