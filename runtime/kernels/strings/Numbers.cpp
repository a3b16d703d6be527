#include "Numbers.h"

#include "common/Dispatch.h"

#include <charconv>
#include <cstdlib>

namespace tensorspool::runtime {
namespace {

template <std::integral T>
bool parse(std::string_view text, T& number) {
  if (text.starts_with('+') && !text.starts_with("+-"))
    text.remove_prefix(1);
  auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

/// Unlike from_chars, this reads hexadecimal numbers, and rounds those out of range to zero or infinity.
template <std::floating_point T>
bool parse(std::string_view text, T& number) {
  std::string terminated(text);
  char* end = nullptr;
  if constexpr (sizeof(T) == sizeof(float))
    number = strtof_l(terminated.c_str(), &end, plainLocale());
  else
    number = strtod_l(terminated.c_str(), &end, plainLocale());
  return !text.empty() && end == terminated.c_str() + terminated.size();
}

} // namespace

locale_t plainLocale() {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  return plain;
}

std::string_view stripped(std::string_view text) {
  while (!text.empty() && isAsciiSpace(text.front()))
    text.remove_prefix(1);
  while (!text.empty() && isAsciiSpace(text.back()))
    text.remove_suffix(1);
  return text;
}

bool parseNumber(std::string_view text, const Tensor& numbers, int64_t index) {
  bool isNumber = false;
  dispatch<kFloats | kIndices | typeSet(DType::UInt32, DType::UInt64)>(
      numbers.dtype(), [&]<class T>() { isNumber = parse(stripped(text), numbers.data<T>()[index]); });
  return isNumber;
}

} // namespace tensorspool::runtime
