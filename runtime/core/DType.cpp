#include "tensorspool/runtime/DType.h"

#include <ostream>

namespace tensorspool::runtime {

std::string_view nameOf(DType type) {
  using enum DType;
  static constexpr std::pair<DType, std::string_view> kNames[] = {
      {Float32, "float32"},     {Float64, "float64"},       {Float16, "float16"}, {BFloat16, "bfloat16"},
      {Int8, "int8"},           {Int16, "int16"},           {Int32, "int32"},     {Int64, "int64"},
      {UInt8, "uint8"},         {UInt16, "uint16"},         {UInt32, "uint32"},   {UInt64, "uint64"},
      {Complex64, "complex64"}, {Complex128, "complex128"}, {Bool, "bool"},       {String, "string"},
      {Resource, "resource"},   {Variant, "variant"}};
  for (auto [known, name] : kNames)
    if (known == type)
      return name;
  return "invalid";
}

std::ostream& operator<<(std::ostream& out, DType type) { return out << nameOf(type); }

} // namespace tensorspool::runtime
