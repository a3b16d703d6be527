// Ops that measure strings, or take them apart.
#include "Broadcast.h"
#include "Numbers.h"
#include "Texts.h"

namespace tensorspool::runtime {
namespace {

using Pieces = std::vector<std::string_view>;
constexpr size_t kNowhere = std::string_view::npos;

/// `split(text, pieces)` appends the pieces of one text. The outputs are a sparse matrix of them.
template <class Split>
void splitEach(KernelCall& call, const Split& split) {
  requireRank(call.input(0), 1, "input");
  Texts texts(call.input(0));
  Pieces pieces;
  std::vector<int64_t> indices;
  int64_t widest = 0;
  for (int64_t row = 0; row < texts.size(); ++row) {
    int64_t before = std::ssize(pieces);
    split(texts[row], pieces);
    int64_t count = std::ssize(pieces) - before;
    for (int64_t column = 0; column < count; ++column)
      indices.insert(indices.end(), {row, column});
    widest = std::max(widest, count);
  }
  call.setOutput(0, Tensor::ofIntegers(DType::Int64, {std::ssize(pieces), 2}, indices));
  call.setOutput(1, textVector(pieces));
  call.setOutput(2, integerVector(DType::Int64, std::array{texts.size(), widest}));
}

void splitAtCharacters(KernelCall& call) {
  std::string_view delimiters = scalarTextIn(call.input(1), "delimiter");
  bool skipsEmpty = call.attribute<bool>("skip_empty");
  splitEach(call, [&](std::string_view text, Pieces& pieces) {
    if (delimiters.empty() || text.empty()) {
      for (size_t at = 0; at < text.size(); ++at)
        pieces.push_back(text.substr(at, 1));
      return;
    }
    for (size_t start = 0, end = 0; end != kNowhere; start = end + 1) {
      end = text.find_first_of(delimiters, start);
      if (std::string_view piece = text.substr(start, end - start); !piece.empty() || !skipsEmpty)
        pieces.push_back(piece);
    }
  });
}

void splitAtSeparator(KernelCall& call) {
  std::string_view separator = scalarTextIn(call.input(1), "sep");
  int64_t most = call.attribute<int64_t>("maxsplit");
  auto dropSpaces = [](std::string_view& text) {
    text = {std::ranges::find_if_not(text, isAsciiSpace), text.end()};
  };
  splitEach(call, [&](std::string_view text, Pieces& pieces) {
    if (separator.empty() && most != 0)
      dropSpaces(text);
    for (int64_t splits = 0; most < 0 || splits < most; ++splits) {
      if (separator.empty() && text.empty())
        return;
      size_t end =
          separator.empty() ? std::ranges::find_if(text, isAsciiSpace) - text.begin() : text.find(separator);
      if (end == kNowhere)
        break;
      pieces.push_back(text.substr(0, end));
      text.remove_prefix(end + separator.size());
      if (separator.empty())
        dropSpaces(text);
    }
    pieces.push_back(text);
  });
}

void strip(KernelCall& call) { mapTexts(call, stripped); }

bool continuesCharacter(char byte) { return (byte & 0xc0) == 0x80; }

bool countsCharacters(const KernelCall& call) {
  const auto& unit = call.attribute<std::string>("unit");
  require(unit == "BYTE" || unit == "UTF8_CHAR", "Invalid unit \"", unit,
          "\": Should be one of: BYTE, UTF8_CHAR");
  return unit == "UTF8_CHAR";
}

void length(KernelCall& call) {
  bool inCharacters = countsCharacters(call);
  mapTexts(call, [&](std::string_view text) -> int32_t {
    return std::ssize(text) - (inCharacters ? std::ranges::count_if(text, continuesCharacter) : 0);
  });
}

/// Moves `at` by `count` characters of UTF-8, or back for a negative count. False if the text ends first.
bool advance(std::string_view text, int64_t count, int64_t& at) {
  for (; count > 0 && at < std::ssize(text); --count)
    at = std::find_if_not(text.begin() + at + 1, text.end(), continuesCharacter) - text.begin();
  for (; count < 0 && at > 0; ++count)
    do
      --at;
    while (at > 0 && continuesCharacter(text[at]));
  return count == 0;
}

std::optional<std::string_view> part(std::string_view text, int64_t position, int64_t length,
                                     bool inCharacters) {
  int64_t start = position < 0 ? std::ssize(text) : 0;
  if (!inCharacters) {
    start += position;
    return isIndexInto(start, std::ssize(text) + 1) ? std::optional(text.substr(start, length))
                                                    : std::nullopt;
  }
  if ((position < 0 && length < 0) || !advance(text, position, start))
    return std::nullopt;
  int64_t end = start;
  advance(text, std::max<int64_t>(length, 0), end);
  return text.substr(start, end - start);
}

void substring(KernelCall& call) {
  require(call.input(1).shape() == call.input(2).shape(),
          "pos and len should have the same shape, got: ", call.input(1).shape(), " vs. ",
          call.input(2).shape());
  Shape shape = commonShape(call.input(0).shape(), call.input(1).shape());
  Tensor strings = stretched(call.input(0), shape), positions = stretched(call.input(1), shape),
         lengths = stretched(call.input(2), shape);
  bool inCharacters = countsCharacters(call);
  Texts texts(strings);
  const Tensor& result = call.output(0, shape);
  for (int64_t index = 0; index < texts.size(); ++index) {
    auto text = part(texts[index], positions.integer(index), lengths.integer(index), inCharacters);
    require(text.has_value(), "pos ", positions.integer(index), " out of range for string b'", texts[index],
            "' at index ", index);
    setText(result, index, std::string(*text));
  }
}

} // namespace

KernelTable splittingKernels() {
  static constexpr Kernel kTable[] = {
      {"StringSplit", splitAtCharacters},
      {"StringSplitV2", splitAtSeparator},
      {"StringStrip", strip},
      {"StringLength", length},
      {"Substr", substring},
  };
  return kTable;
}

} // namespace tensorspool::runtime
