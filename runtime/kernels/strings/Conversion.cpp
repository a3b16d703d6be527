// Between strings and numbers.
#include "Numbers.h"
#include "Texts.h"
#include "common/Dispatch.h"

#include <array>
#include <cstdio>

namespace tensorspool::runtime {
namespace {

void toNumber(KernelCall& call) {
  Texts texts(call.input(0));
  const Tensor& numbers = call.output(0, call.input(0).shape());
  for (int64_t index = 0; index < texts.size(); ++index)
    require(parseNumber(texts[index], numbers, index),
            "StringToNumberOp could not correctly convert string: ", texts[index]);
}

/// TensorFlow words the error for options that do not go together.
bool acceptsAsString(const Attributes& attributes) {
  DType dtype = attributes.getOr("T", DType::Float32);
  bool scientific = attributes.getOr("scientific", false), shortest = attributes.getOr("shortest", false);
  std::string fill = attributes.getOr<std::string>("fill", "");
  int64_t width = attributes.getOr<int64_t>("width", -1),
          precision = attributes.getOr<int64_t>("precision", -1);
  if (fill.size() > 1 || fill.find_first_not_of(" +-0#") != std::string::npos ||
      std::max(width, precision) > 1 << 20)
    return false;
  if (isFloating(dtype))
    return !scientific || !shortest;
  return !scientific && !shortest && precision < 0 &&
         (isInteger(dtype) || ((dtype == DType::Bool || dtype == DType::String) && width < 0));
}

template <class Number>
size_t printPlainly(char* buffer, size_t capacity, const std::string& format, Number number) {
  locale_t own = uselocale(plainLocale());
  size_t size = std::snprintf(buffer, capacity, format.c_str(), number);
  uselocale(own);
  return size;
}

template <class Number>
std::string printed(const std::string& format, Number number) {
  std::array<char, 64> buffer;
  size_t size = printPlainly(buffer.data(), buffer.size(), format, number);
  if (size < buffer.size())
    return {buffer.data(), size};
  std::string text(size, '\0');
  printPlainly(text.data(), size + 1, format, number);
  return text;
}

void asString(KernelCall& call) {
  const Tensor& input = call.input(0);
  if (input.dtype() == DType::String) {
    call.setOutput(0, input);
    return;
  }
  int64_t width = call.attribute<int64_t>("width"), precision = call.attribute<int64_t>("precision");
  std::string format = "%" + call.attribute<std::string>("fill") + (width < 0 ? "" : std::to_string(width)) +
                       (precision < 0 ? "" : "." + std::to_string(precision));
  bool isPlain = format.size() == 1;
  format += isSigned(input.dtype())              ? "lld"
            : isUnsigned(input.dtype())          ? "llu"
            : call.attribute<bool>("shortest")   ? "g"
            : call.attribute<bool>("scientific") ? "e"
                                                 : "f";
  const Tensor& result = call.output(0, input.shape());
  dispatch<kReals | kHalves | kBool>(input.dtype(), [&]<class T>() {
    for (int64_t index = 0; T value : input.elements<T>()) {
      if constexpr (std::is_same_v<T, bool>)
        setText(result, index++, value ? "true" : "false");
      else if constexpr (std::is_integral_v<T>)
        setText(result, index++,
                isPlain ? std::to_string(value) : printed(format, static_cast<long long>(value)));
      else
        setText(result, index++, printed(format, static_cast<double>(value)));
    }
  });
}

void decodeRaw(KernelCall& call) {
  Texts texts(call.input(0));
  int64_t bytes = texts.size() > 0 ? std::ssize(texts[0]) : 0, width = sizeOf(call.outputType(0));
  for (int64_t index = 0; index < texts.size(); ++index)
    require(std::ssize(texts[index]) == bytes,
            "DecodeRaw requires input strings to all be the same size, but element ", index, " has size ",
            texts[index].size(), " != ", bytes);
  require(bytes % width == 0, "Input to DecodeRaw has length ", bytes, " that is not a multiple of ", width,
          ", the size of ", call.outputType(0));
  const Tensor& result = call.output(0, Shape(call.input(0).shape()).append(bytes / width));
  char* next = result.data<char>();
  for (int64_t index = 0; index < texts.size(); ++index)
    next = std::ranges::copy(texts[index], next).out;
  if (!call.attribute<bool>("little_endian"))
    for (char* number = result.data<char>(); number != next; number += width)
      std::reverse(number, number + width);
}

bool acceptsDecodeRaw(const Attributes& attributes) {
  return contains(kReals | kHalves, attributes.getOr("out_type", DType::UInt8));
}

/// Of the alphabet that is safe in a web address. Padding is optional.
std::string fromBase64(std::string_view text) {
  static constexpr auto kDigits = [] {
    std::array<int8_t, 256> digits;
    digits.fill(-1);
    for (int8_t value = 0;
         char c : std::string_view("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"))
      digits[static_cast<uint8_t>(c)] = value++;
    return digits;
  }();
  if (text.size() % 4 == 0 && text.ends_with('='))
    text.remove_suffix(text.ends_with("==") ? 2 : 1);
  require(text.size() % 4 != 1, "Base64 string length cannot be 1 modulo 4.");
  std::string bytes;
  uint32_t bits = 0;
  for (int pending = 0; uint8_t c : text) {
    require(kDigits[c] >= 0, "Invalid character found in base64.");
    bits = bits << 6 | kDigits[c];
    pending += 6;
    if (pending >= 8)
      bytes += static_cast<char>(bits >> (pending -= 8));
  }
  return bytes;
}

void decodeBase64(KernelCall& call) { mapTexts(call, fromBase64); }

} // namespace

KernelTable conversionKernels() {
  static constexpr Kernel kTable[] = {{"StringToNumber", toNumber},
                                      {"AsString", asString, acceptsAsString},
                                      {"DecodeRaw", decodeRaw, acceptsDecodeRaw},
                                      {"DecodeBase64", decodeBase64}};
  return kTable;
}

} // namespace tensorspool::runtime
