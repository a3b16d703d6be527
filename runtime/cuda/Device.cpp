#include "tensorspool/runtime/cuda/Device.h"

#include "Context.h"

#include <bit>
#include <charconv>

namespace tensorspool::runtime::cuda {
namespace {

Allocation* allocationOf(const Tensor& tensor) { return dynamic_cast<Allocation*>(tensor.owner()); }

Tensor copyOn(int device, const Tensor& tensor) {
  Tensor copy = allocateOn(device, tensor.dtype(), tensor.shape());
  Context::Current current(Context::of(device));
  if (tensor.bytes() > 0)
    driver().copyWithin(copy.data(), tensor.data(), tensor.bytes(), kStream);
  return copy;
}

} // namespace

std::optional<int> deviceNamed(std::string_view name) {
  if (name == "cpu")
    return std::nullopt;
  if (name == "cuda")
    return 0;
  constexpr std::string_view kPrefix = "cuda:";
  int device = -1;
  require(name.starts_with(kPrefix) &&
              std::from_chars(name.begin() + kPrefix.size(), name.end(), device).ptr == name.end() &&
              device >= 0,
          R"(device must be "cpu", "cuda" or "cuda:N", not ")", name, "\"");
  return device;
}

void open(int device) { Context::of(device); }

Tensor allocateOn(int device, DType dtype, const Shape& shape) {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(shape.size(), sizeOf(dtype), &bytes))
    bytes = INT64_MAX;
  Context& context = Context::of(device);
  Context::Current current(context);
  Ref<Allocation> allocation = make<Allocation>(context, bytes);
  void* address = allocation->address;
  return {dtype, shape, std::move(allocation), address};
}

Tensor borrowOn(int device, DType dtype, const Shape& shape, const void* address) {
  return {dtype, shape, make<Allocation>(Context::of(device)), const_cast<void*>(address)};
}

bool isOnDevice(const Tensor& tensor) { return allocationOf(tensor) != nullptr; }

Tensor toDevice(int device, Tensor tensor) {
  if (isOnDevice(tensor))
    return std::bit_cast<uintptr_t>(tensor.data()) % kOperandAlignment == 0 ? std::move(tensor)
                                                                            : copyOn(device, tensor);
  Tensor copy = allocateOn(device, tensor.dtype(), tensor.shape());
  Context::Current current(Context::of(device));
  // The driver has read pageable memory by the time that it returns.
  if (tensor.bytes() > 0)
    driver().copyToDevice(copy.data(), tensor.data(), tensor.bytes(), kStream);
  tally.bytesToDevice += tensor.bytes();
  return copy;
}

Tensor toHost(Tensor tensor) {
  Allocation* allocation = allocationOf(tensor);
  if (!allocation)
    return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  Context::Current current(allocation->context);
  if (tensor.bytes() > 0)
    driver().copyToHost(copy.data(), tensor.data(), tensor.bytes());
  tally.bytesToHost += tensor.bytes();
  return copy;
}

Tensor handOver(int device, Tensor tensor) {
  tensor = toDevice(device, std::move(tensor));
  // The first rows of a large block must not keep all of it.
  bool isSmallPart = allocationOf(tensor)->bytes / 4 > tensor.bytes() + kSmallestBlock;
  if (!tensor.owner()->isUnique() || !allocationOf(tensor)->address || isSmallPart)
    tensor = copyOn(device, tensor);
  Context::Current current(Context::of(device));
  driver().waitForStream(kStream);
  allocationOf(tensor)->wasLent = true;
  return tensor;
}

Activity activity() { return {tally.launches, tally.bytesToDevice, tally.bytesToHost, tally.givenUp}; }

} // namespace tensorspool::runtime::cuda
