#include "Widening.h"

#include "common/Dispatch.h"

namespace tensorspool::runtime {

#if defined(__x86_64__)
namespace {

template <class To, class From>
[[gnu::target("avx2,f16c")]] void convertAll(void* __restrict to, const void* __restrict from,
                                             int64_t count) {
#pragma clang loop vectorize_width(8) interleave_count(2)
  for (int64_t i = 0; i < count; ++i)
    static_cast<To*>(to)[i] = static_cast<To>(static_cast<float>(static_cast<const From*>(from)[i]));
}

} // namespace

ConversionLoop vectorConversion(DType to, DType from) {
  using enum DType;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("f16c"))
    return nullptr;
  if (from == Float32)
    return to == Float16    ? convertAll<runtime::Float16, float>
           : to == BFloat16 ? convertAll<runtime::BFloat16, float>
                            : nullptr;
  if (to != Float32)
    return nullptr;
  return from == Float16    ? convertAll<float, runtime::Float16>
         : from == BFloat16 ? convertAll<float, runtime::BFloat16>
         : from == Int8     ? convertAll<float, int8_t>
         : from == UInt8    ? convertAll<float, uint8_t>
                            : nullptr;
}
#else
ConversionLoop vectorConversion(DType, DType) { return nullptr; }
#endif

} // namespace tensorspool::runtime
