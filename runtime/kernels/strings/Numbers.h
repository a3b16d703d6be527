#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <clocale>

namespace tensorspool::runtime {

/// Has a decimal point, whatever locale the program has set.
locale_t plainLocale();

/// Sets an element of a float32, float64 or 32- or 64-bit integer tensor to the number that the text spells,
/// between optional spaces. False if it spells none, or an integer that does not fit.
bool parseNumber(std::string_view text, const Tensor& numbers, int64_t index);

/// The text without ASCII white space at its ends.
std::string_view stripped(std::string_view text);

constexpr bool isAsciiSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

} // namespace tensorspool::runtime
