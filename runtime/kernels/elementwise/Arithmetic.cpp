#include "Arithmetic.h"

#include "Widening.h"
#include "common/Dispatch.h"
#include "tensorspool/runtime/Threads.h"

#include <limits>

namespace tensorspool::runtime {
namespace {

/// What x86 gives, as TensorFlow does: the smallest integer for NaN and for what does not fit. From there,
/// its vector instructions saturate to 8 or 16 bits.
template <class To, class From>
To truncateToInteger(From value) {
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (value >= 0x1p63)
      return value < 0x1p64 ? static_cast<uint64_t>(value) : 0;
  }
  using Wide = std::conditional_t<sizeof(To) == 8 || std::is_same_v<To, uint32_t>, int64_t, int32_t>;
  constexpr Wide lowest = std::numeric_limits<Wide>::min();
  bool fits = value >= static_cast<From>(lowest) && value < -static_cast<From>(lowest);
  Wide whole = fits ? static_cast<Wide>(value) : lowest;
  if constexpr (sizeof(To) < sizeof(int32_t))
    whole = std::clamp<Wide>(whole, std::numeric_limits<To>::min(), std::numeric_limits<To>::max());
  return static_cast<To>(whole);
}

template <class To, class From>
To convertOne(From value) {
  if constexpr (kIsComplex<From> && kIsComplex<To>)
    return To(value);
  else if constexpr (kIsComplex<From> && std::is_integral_v<To> && !std::is_same_v<To, bool> &&
                     sizeof(To) < 4)
    return static_cast<To>(convertOne<int32_t>(value.real())); // TensorFlow has no vectors for these.
  else if constexpr (kIsComplex<From>)
    return convertOne<To>(value.real());
  else if constexpr (kIsComplex<To>)
    return To(convertOne<typename To::value_type>(value));
  else if constexpr (std::is_same_v<From, Float16> || std::is_same_v<From, BFloat16>)
    return convertOne<To>(static_cast<float>(value));
  else if constexpr (std::is_same_v<To, Float16> || std::is_same_v<To, BFloat16>)
    return static_cast<To>(static_cast<float>(value));
  else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>)
    return truncateToInteger<To>(value);
  else
    return static_cast<To>(value); // NOLINT(bugprone-signed-char-misuse)
}

} // namespace

void addInto(Tensor& sum, const Tensor& term) {
  require(sum.dtype() == term.dtype() && sum.size() == term.size(), "Cannot add a ", term.dtype(),
          " tensor of shape ", term.shape(), " to a ", sum.dtype(), " tensor of shape ", sum.shape());
  addInto(sum.dtype(), sum.data(), term.data(), sum.size());
}

void addInto(DType dtype, void* sum, const void* term, int64_t count, int64_t sumStride, int64_t termStride) {
  dispatch<kNumbers | kHalves | kBool>(dtype, [&]<class T>() {
    T* to = static_cast<T*>(sum);
    const T* from = static_cast<const T*>(term);
    for (int64_t i = 0; i < count; ++i)
      to[i * sumStride] = static_cast<T>(to[i * sumStride] + from[i * termStride]);
  });
}

void convertElements(DType toType, void* to, DType fromType, const void* from, int64_t count) {
  if (ConversionLoop loop = vectorConversion(toType, fromType))
    return loop(to, from, count);
  constexpr TypeSet all = kNumbers | kHalves | kBool;
  dispatch<all>(fromType, [&]<class From>() {
    dispatch<all>(toType, [&]<class To>() {
#pragma clang loop unroll(disable) interleave(disable)
      for (int64_t i = 0; i < count; ++i)
        static_cast<To*>(to)[i] = convertOne<To>(static_cast<const From*>(from)[i]);
    });
  });
}

Tensor convert(Tensor tensor, DType dtype) {
  if (tensor.dtype() == dtype)
    return tensor;
  Tensor result(dtype, tensor.shape());
  parallelFor(
      tensor.size(), 1,
      [&](int64_t begin, int64_t end) {
        convertElements(dtype, result.data() + begin * sizeOf(dtype), tensor.dtype(),
                        tensor.data() + begin * sizeOf(tensor.dtype()), end - begin);
      },
      4 * kSmallestPiece);
  return result;
}

Tensor conjugated(Tensor tensor) {
  if (isComplex(tensor.dtype())) {
    tensor.makeWritable();
    dispatch<kComplexes>(tensor.dtype(), [&]<class T>() {
      for (T& value : tensor.elements<T>())
        value = std::conj(value);
    });
  }
  return tensor;
}

} // namespace tensorspool::runtime
