#include "Arithmetic.h"
#include "common/Compute.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

int mantissaBits(DType dtype) {
  switch (dtype) {
  case DType::BFloat16:
    return 7;
  case DType::Float16:
    return 10;
  case DType::Float32:
  case DType::Complex64:
    return 23;
  case DType::Float64:
  case DType::Complex128:
    return 52;
  default:
    return 0;
  }
}

/// Clears the last bits of each mantissa, so that a conversion has nothing to round.
template <class Float, class Bits>
void clearLastBits(Tensor& tensor, int count) {
  for (Float& value : std::span(tensor.data<Float>(), tensor.bytes() / sizeof(Float)))
    if (!std::isnan(value))
      value = std::bit_cast<Float>(std::bit_cast<Bits>(value) >> count << count);
}

void cast(KernelCall& call) {
  DType from = call.input(0).dtype(), to = call.outputType(0);
  if (from == to) {
    call.setOutput(0, call.take(0));
    return;
  }
  Tensor truncated;
  int lost = mantissaBits(from) - mantissaBits(to);
  // TensorFlow rounds to bfloat16 from anything but float32, whatever it is asked.
  bool canTruncate = to == DType::BFloat16 ? from == DType::Float32 : contains(kInexact, from);
  if (canTruncate && mantissaBits(to) > 0 && lost > 0 && call.attributes().getOr("Truncate", false)) {
    truncated = call.input(0).clone();
    mantissaBits(from) == 23 ? clearLastBits<float, uint32_t>(truncated, lost)
                             : clearLastBits<double, uint64_t>(truncated, lost);
  }
  const Tensor& input = truncated.hasValue() ? truncated : call.input(0);
  Tensor& result = call.output(0, input.shape());
  parallelFor(input.size(), 1, [&](int64_t begin, int64_t end) {
    convertElements(to, result.data() + begin * sizeOf(to), from, input.data() + begin * sizeOf(from),
                    end - begin);
  });
}

bool acceptsCast(const Attributes& attributes) {
  constexpr TypeSet convertible = kNumbers | kHalves | kBool;
  DType from = attributes.getOr("SrcT", DType::Invalid), to = attributes.getOr("DstT", DType::Invalid);
  return from == to || (contains(convertible, from) && contains(convertible, to));
}

} // namespace

KernelTable castKernels() {
  static constexpr Kernel kTable[] = {{"Cast", cast, acceptsCast}};
  return kTable;
}

} // namespace tensorspool::runtime
