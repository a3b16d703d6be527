#include "Summary.h"

#include "common/Dispatch.h"
#include "common/Inputs.h"

#include <charconv>
#include <cmath>

namespace tensorspool::runtime {
namespace {

/// C escapes, but for the bytes of UTF-8 sequences.
void appendEscaped(std::string& out, std::string_view text) {
  constexpr std::string_view special = "\n\r\t\"'\\", letters = "nrt\"'\\";
  for (char character : text) {
    auto code = static_cast<unsigned char>(character);
    if (size_t at = special.find(character); at != std::string_view::npos)
      out += {'\\', letters[at]};
    else if (code < 0x20 || code == 0x7f)
      out += {'\\', char('0' + code / 64), char('0' + code / 8 % 8), char('0' + code % 8)};
    else
      out += character;
  }
}

/// With `few` digits if they identify the value, and otherwise with `enough`.
template <class T>
void appendReal(std::string& out, T value, int few, int enough) {
  if (std::isnan(value)) {
    out += "nan";
    return;
  }
  char digits[32];
  char* end = std::to_chars(digits, std::end(digits), value, std::chars_format::general, few).ptr;
  T parsed = 0;
  std::from_chars(digits, end, parsed);
  if (parsed != value)
    end = std::to_chars(digits, std::end(digits), value, std::chars_format::general, enough).ptr;
  out.append(digits, end);
}

void appendElement(std::string& out, const Tensor& tensor, int64_t index, bool quoted) {
  if (tensor.dtype() == DType::String) {
    out += quoted ? "\"" : "";
    appendEscaped(out, textAt(tensor, index));
    out += quoted ? "\"" : "";
    return;
  }
  dispatch<kReals | kHalves | kBool>(tensor.dtype(), [&]<class T>() {
    T value = tensor.data<T>()[index];
    if constexpr (std::is_integral_v<T>)
      out += std::to_string(value);
    else if constexpr (std::is_same_v<T, double>)
      appendReal(out, value, 15, 17);
    else
      appendReal(out, static_cast<float>(value), 6, 9);
  });
}

struct FrontWriter {
  void writeAxis(int axis) {
    for (int64_t index = 0; index < tensor.dim(axis); ++index) {
      bool isLast = axis == tensor.rank() - 1;
      if (next >= limit) {
        out += isLast && axis > 0 ? "..." : "";
        return;
      }
      if (isLast) {
        out += index > 0 ? " " : "";
        appendElement(out, tensor, next++, false);
      } else {
        out += '[';
        writeAxis(axis + 1);
        out += ']';
      }
    }
  }
  const Tensor& tensor;
  int64_t limit;
  int64_t next = 0;
  std::string out;
};

struct EndsWriter {
  void writeAxis(int axis, int64_t offset) {
    if (axis == tensor.rank())
      return appendElement(out, tensor, offset, true);
    int64_t dim = tensor.dim(axis), stride = sizeFromAxis(tensor.shape(), axis + 1);
    int inner = tensor.rank() - axis - 1;
    std::string gap = inner == 0 ? " " : std::string(inner, '\n') + std::string(axis + 1, ' ');
    out += '[';
    for (int64_t index = 0; index < std::min(count, dim); ++index) {
      out += index > 0 ? gap : "";
      writeAxis(axis + 1, offset + index * stride);
    }
    if (dim - count > count)
      out += gap + "...";
    for (int64_t index = std::max(count, dim - count); index < dim; ++index) {
      out += gap;
      writeAxis(axis + 1, offset + index * stride);
    }
    out += ']';
  }
  const Tensor& tensor;
  int64_t count;
  std::string out;
};

} // namespace

std::string summarizeFront(const Tensor& tensor, int64_t count) {
  FrontWriter writer{tensor, count < 0 ? tensor.size() : std::min(count, tensor.size())};
  if (tensor.rank() > 0)
    writer.writeAxis(0);
  else if (writer.limit > 0)
    appendElement(writer.out, tensor, 0, false);
  return writer.out + (tensor.rank() > 0 && writer.limit < tensor.size() ? "..." : "");
}

std::string summarizeEnds(const Tensor& tensor, int64_t count) {
  EndsWriter writer{tensor, count < 0 ? tensor.size() : std::min(count, tensor.size())};
  writer.writeAxis(0, 0);
  return writer.out;
}

} // namespace tensorspool::runtime
