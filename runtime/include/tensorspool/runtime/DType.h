#pragma once

#include <cstdint>
#include <iosfwd>
#include <string_view>

namespace tensorspool::runtime {

/// Element types, numbered as TensorFlow's DataType is.
enum class DType : int32_t {
  Invalid = 0,
  Float32 = 1,
  Float64 = 2,
  Int32 = 3,
  UInt8 = 4,
  Int16 = 5,
  Int8 = 6,
  String = 7,
  Complex64 = 8,
  Int64 = 9,
  Bool = 10,
  BFloat16 = 14,
  UInt16 = 17,
  Complex128 = 18,
  Float16 = 19,
  Resource = 20,
  Variant = 21,
  UInt32 = 22,
  UInt64 = 23,
};

/// Whether an element is a counted `Object*`, which may be null, rather than a number.
constexpr bool holdsObjects(DType type) {
  return type == DType::String || type == DType::Resource || type == DType::Variant;
}
constexpr bool isComplex(DType type) { return type == DType::Complex64 || type == DType::Complex128; }
constexpr bool isFloating(DType type) {
  return type == DType::Float32 || type == DType::Float64 || type == DType::Float16 ||
         type == DType::BFloat16;
}
constexpr bool isSigned(DType type) {
  return type == DType::Int8 || type == DType::Int16 || type == DType::Int32 || type == DType::Int64;
}
constexpr bool isUnsigned(DType type) {
  return type == DType::UInt8 || type == DType::UInt16 || type == DType::UInt32 || type == DType::UInt64;
}
constexpr bool isInteger(DType type) { return isSigned(type) || isUnsigned(type); }

/// Bytes per element; 0 for a type that is not one of the above.
constexpr int64_t sizeOf(DType type) {
  using enum DType;
  switch (type) {
  case Bool:
  case Int8:
  case UInt8:
    return 1;
  case Int16:
  case UInt16:
  case Float16:
  case BFloat16:
    return 2;
  case Int32:
  case UInt32:
  case Float32:
    return 4;
  case Int64:
  case UInt64:
  case Float64:
  case Complex64:
  case String:
  case Resource:
  case Variant:
    return 8;
  case Complex128:
    return 16;
  default:
    return 0;
  }
}

/// The name that TensorFlow's Python API uses, such as "float32".
std::string_view nameOf(DType type);
std::ostream& operator<<(std::ostream& out, DType type);

} // namespace tensorspool::runtime
