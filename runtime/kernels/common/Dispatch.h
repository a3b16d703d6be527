// From a DType to the C++ type of its elements.
#pragma once

#include "tensorspool/runtime/Attributes.h"

#include <bit>
#include <complex>

namespace tensorspool::runtime {

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;
using Float16 = _Float16;

struct BFloat16 {
  BFloat16() = default;
  /// Rounds to the nearest, ties to even.
  explicit BFloat16(float value) {
    auto wide = std::bit_cast<uint32_t>(value);
    bits = value != value ? (wide >> 16) | 0x40 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
  uint16_t bits;
};

/// A set of dtypes, one bit each.
using TypeSet = uint32_t;
template <class... Types>
constexpr TypeSet typeSet(Types... types) {
  return ((TypeSet{1} << static_cast<int>(types)) | ...);
}
constexpr bool contains(TypeSet set, DType type) {
  return static_cast<uint32_t>(type) < 32 && (set & typeSet(type)) != 0;
}

inline constexpr TypeSet kBool = typeSet(DType::Bool);
inline constexpr TypeSet kHalves = typeSet(DType::Float16, DType::BFloat16);
inline constexpr TypeSet kFloat32 = typeSet(DType::Float32);
inline constexpr TypeSet kFloats = typeSet(DType::Float32, DType::Float64);
inline constexpr TypeSet kComplexes = typeSet(DType::Complex64, DType::Complex128);
inline constexpr TypeSet kIndices = typeSet(DType::Int32, DType::Int64);
inline constexpr TypeSet kSigned = kIndices | typeSet(DType::Int8, DType::Int16);
inline constexpr TypeSet kUnsigned = typeSet(DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64);
inline constexpr TypeSet kIntegers = kSigned | kUnsigned;
inline constexpr TypeSet kInexact = kFloats | kComplexes;
inline constexpr TypeSet kReals = kFloats | kIntegers;
/// Every number but the halves, which most kernels widen to float32.
inline constexpr TypeSet kNumbers = kReals | kComplexes;

/// Calls `body.operator()<T>()` with the C++ type of `dtype`. Only the types of the set are instantiated, and
/// any other is an error.
template <TypeSet Types, class Body>
void dispatch(DType dtype, const Body& body) {
  auto attempt = [&]<DType Type, class T>() {
    if constexpr (contains(Types, Type)) {
      if (dtype == Type) {
        body.template operator()<T>();
        return true;
      }
    }
    return false;
  };
  using D = DType;
  bool done =
      attempt.template operator()<D::Float32, float>() || attempt.template operator()<D::Float64, double>() ||
      attempt.template operator()<D::Int32, int32_t>() || attempt.template operator()<D::Int64, int64_t>() ||
      attempt.template operator()<D::Bool, bool>() ||
      attempt.template operator()<D::Complex64, Complex64>() ||
      attempt.template operator()<D::Complex128, Complex128>() ||
      attempt.template operator()<D::Float16, Float16>() ||
      attempt.template operator()<D::BFloat16, BFloat16>() ||
      attempt.template operator()<D::Int8, int8_t>() || attempt.template operator()<D::Int16, int16_t>() ||
      attempt.template operator()<D::UInt8, uint8_t>() ||
      attempt.template operator()<D::UInt16, uint16_t>() ||
      attempt.template operator()<D::UInt32, uint32_t>() ||
      attempt.template operator()<D::UInt64, uint64_t>();
  require(done, "This operation does not support the type ", dtype);
}

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, Complex64> || std::is_same_v<T, Complex128>;

/// A Kernel::accepts that asks for the attribute `T` to be one of a set.
template <TypeSet Types>
bool acceptsTypes(const Attributes& attributes) {
  return contains(Types, attributes.getOr("T", DType::Float32));
}

} // namespace tensorspool::runtime
