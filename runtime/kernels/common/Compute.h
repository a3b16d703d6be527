// What the kernels that compute have in common: narrow types, checked access and wide vectors.
#pragma once

#include "Dispatch.h"
#include "Families.h"
#include "Inputs.h"
#include "tensorspool/runtime/Threads.h"

#include <array>
#include <cmath>
#include <limits>

namespace tensorspool::runtime {

/// The real types that kernels compute in. The others are widened to one of these, and narrowed afterwards.
inline constexpr TypeSet kWideIntegers = kIndices | typeSet(DType::UInt64);
inline constexpr TypeSet kWideReals = kFloats | kWideIntegers;
inline constexpr TypeSet kWideNumbers = kWideReals | kComplexes;
inline constexpr TypeSet kNarrow = kHalves | (kIntegers & ~kWideIntegers);

/// `types`, and the types that widen to one of them.
constexpr TypeSet withNarrow(TypeSet types) {
  return types | (contains(types, DType::Float32) ? kHalves : 0) |
         (contains(types, DType::Int32) ? kSigned | typeSet(DType::UInt8, DType::UInt16) : 0) |
         (contains(types, DType::UInt64) ? typeSet(DType::UInt32) : 0);
}

/// Runs a kernel with wide types in place of all narrow inputs and outputs. Attributes stay as they are.
void runWidened(KernelCall& call, void (*run)(KernelCall&));

/// The row of a kernel that is written for `Types`, and so serves their narrow types too.
template <TypeSet Types, void (*Run)(KernelCall&)>
constexpr Kernel widening(std::string_view op, bool (*accepts)(const Attributes&) = nullptr) {
  return {op, [](KernelCall& call) { runWidened(call, Run); },
          accepts ? accepts : acceptsTypes<withNarrow(Types)>};
}

template <class T>
constexpr DType dtypeFor() {
  if constexpr (std::is_same_v<T, bool>)
    return DType::Bool;
  else if constexpr (std::is_same_v<T, Float16>)
    return DType::Float16;
  else if constexpr (std::is_same_v<T, BFloat16>)
    return DType::BFloat16;
  else if constexpr (kIsComplex<T>)
    return sizeof(T) == 8 ? DType::Complex64 : DType::Complex128;
  else if constexpr (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  else if constexpr (std::is_signed_v<T>)
    return std::array{DType::Int8, DType::Int16, DType::Int32, DType::Int64}[std::countr_zero(sizeof(T))];
  else
    return std::array{DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64}[std::countr_zero(sizeof(T))];
}

inline void requireType(const Tensor& tensor, DType dtype) {
  require(tensor.dtype() == dtype, "Expected a tensor of type ", dtype, ", but got ", tensor.dtype());
}

/// The elements of a tensor that must be of type T.
template <class T>
T* numbers(const Tensor& tensor) {
  requireType(tensor, dtypeFor<T>());
  return tensor.data<T>();
}

/// The value of an input that must be a scalar.
double realScalarIn(const Tensor& tensor, std::string_view name);

/// The greatest and least finite value of a narrow type.
double highestOf(DType dtype);
double lowestOf(DType dtype);
/// The same, of the type that a widened kernel was given.
template <class T>
T highestOf(const KernelCall& call) {
  DType given = call.attributes().getOr("T", dtypeFor<T>());
  return contains(kNarrow, given) ? static_cast<T>(highestOf(given)) : std::numeric_limits<T>::max();
}
template <class T>
T lowestOf(const KernelCall& call) {
  DType given = call.attributes().getOr("T", dtypeFor<T>());
  return contains(kNarrow, given) ? static_cast<T>(lowestOf(given)) : std::numeric_limits<T>::lowest();
}

template <class T>
T conjugate(T value) {
  if constexpr (kIsComplex<T>)
    return std::conj(value);
  else
    return value;
}

/// The plain product. Unlike std::complex's it does not try to recover infinities, and so it vectorises.
template <class T>
T times(T a, T b) {
  if constexpr (kIsComplex<T>)
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  else
    return a * b;
}

/// These give NaN where either argument is NaN.
template <class T>
T maximum(T a, T b) {
  return a < b || std::isnan(b) ? b : a;
}
template <class T>
T minimum(T a, T b) {
  return b < a || std::isnan(b) ? b : a;
}

/// Makes output 0 over the memory of one of the first `candidates` inputs, if that is dead and of the same
/// type and size. Those inputs must not be looked at again, though pointers to their elements stay valid.
Tensor& outputInPlace(KernelCall& call, const Shape& shape, int candidates = 1);

#if defined(__x86_64__)
template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] auto withAvx2(const Body& body) {
  return body();
}
#endif

/// Where T is float or double, runs a copy of `body` made for AVX2 if the CPU has that. Only what is inlined
/// gains, so the loops that it calls are always_inline.
template <class T, class Body>
auto vectorised(const Body& body) {
#if defined(__x86_64__)
  if constexpr (std::is_floating_point_v<T>)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
      return withAvx2(body);
#endif
  return body();
}

} // namespace tensorspool::runtime
