#include "Compute.h"

#include "elementwise/Arithmetic.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

DType widen(DType dtype) {
  if (!contains(kNarrow, dtype))
    return dtype;
  return isFloating(dtype) ? DType::Float32 : dtype == DType::UInt32 ? DType::UInt64 : DType::Int32;
}

[[gnu::noinline]] void runOnWideCopies(KernelCall& call, void (*run)(KernelCall&)) {
  Site site = call.site();
  for (DType& type : site.resultTypes)
    type = widen(type);
  std::vector<Tensor> inputs(call.inputCount()), outputs(call.outputCount());
  std::vector<Tensor*> pointers;
  for (int index = 0; index < call.inputCount(); ++index) {
    inputs[index] = convert(call.input(index), widen(call.input(index).dtype()));
    pointers.push_back(&inputs[index]);
  }
  KernelCall wide(site, pointers, ~uint64_t{0}, outputs);
  run(wide);
  for (int index = 0; index < call.outputCount(); ++index)
    call.setOutput(index, convert(std::move(outputs[index]), call.outputType(index)));
}

} // namespace

void runWidened(KernelCall& call, void (*run)(KernelCall&)) {
  bool narrow = false;
  for (int index = 0; index < call.inputCount(); ++index)
    narrow |= contains(kNarrow, call.input(index).dtype());
  for (DType type : call.site().resultTypes)
    narrow |= contains(kNarrow, type);
  narrow ? runOnWideCopies(call, run) : run(call);
}

double realScalarIn(const Tensor& tensor, std::string_view name) {
  requireRank(tensor, 0, name);
  double value;
  convertElements(DType::Float64, &value, tensor.dtype(), tensor.data(), 1);
  return value;
}

double highestOf(DType dtype) {
  switch (dtype) {
  case DType::Float16:
    return 0x1.ffcp15;
  case DType::BFloat16:
    return 0x1.fep127;
  default:
    return std::ldexp(1.0, 8 * sizeOf(dtype) - isSigned(dtype)) - 1;
  }
}

double lowestOf(DType dtype) { return isUnsigned(dtype) ? 0 : -highestOf(dtype) - isSigned(dtype); }

Tensor& outputInPlace(KernelCall& call, const Shape& shape, int candidates) {
  DType dtype = call.outputType(0);
  for (int index = 0; index < candidates && !holdsObjects(dtype); ++index) {
    const Tensor& input = call.input(index);
    if (input.dtype() == dtype && input.shape() == shape && input.isWritable())
      if (Tensor taken = call.take(index); taken.isWritable())
        return call.setOutput(0, std::move(taken));
  }
  return call.output(0, shape);
}

} // namespace tensorspool::runtime
