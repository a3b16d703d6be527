// Letter case, scripts and encodings. Of ICU, this uses only the macros for UTF-8 and UTF-16.
#include "Texts.h"

#include <strings.h>
#include <unicode/uchar.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

namespace tensorspool::runtime {
namespace {

struct CaseChange {
  UChar32 from;
  UChar32 to[3];
};

/// The code points from `first` to the next run's.
struct Run {
  UChar32 first;
  int32_t value;
};

#include "UnicodeTables.inc"

int32_t valueIn(std::span<const Run> runs, UChar32 character) {
  return std::prev(std::ranges::upper_bound(runs, character, {}, &Run::first))->value;
}

// NOLINTBEGIN(bugprone-inc-dec-in-conditions,bugprone-assignment-in-if-condition): ICU's macros
void appendUtf8(std::string& text, UChar32 character) {
  char bytes[U8_MAX_LENGTH];
  size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, character);
  text.append(bytes, size);
}

std::string toUtf8(std::u16string_view units) {
  std::string text;
  for (size_t next = 0; next < units.size();) {
    UChar32 character = 0;
    U16_NEXT_OR_FFFD(units, next, units.size(), character);
    appendUtf8(text, character);
  }
  return text;
}

std::vector<UChar32> charactersOf(std::string_view text) {
  std::vector<UChar32> characters;
  for (int64_t next = 0, size = std::ssize(text); next < size;) {
    UChar32 character = 0;
    U8_NEXT_OR_FFFD(text, next, size, character);
    characters.push_back(character);
  }
  return characters;
}
// NOLINTEND(bugprone-inc-dec-in-conditions,bugprone-assignment-in-if-condition)

/// Whether the first character that is not a mark, an apostrophe or the like has a case.
template <class Iterator>
bool reachesLetter(Iterator next, Iterator end) {
  enum SigmaContext : uint8_t { Other, Cased, Ignorable };
  next = std::find_if(next, end, [](UChar32 each) { return valueIn(kSigmaContexts, each) != Ignorable; });
  return next != end && valueIn(kSigmaContexts, *next) == Cased;
}

std::string inOtherCase(const std::vector<UChar32>& characters, bool upper) {
  std::span<const CaseChange> changes = upper ? std::span<const CaseChange>(kToUpper) : kToLower;
  std::string text;
  for (auto at = characters.begin(); at != characters.end(); ++at) {
    auto change = std::ranges::lower_bound(changes, *at, {}, &CaseChange::from);
    if (change == changes.end() || change->from != *at)
      appendUtf8(text, *at);
    else if (*at == U'Σ' && reachesLetter(std::reverse_iterator(at), characters.rend()) &&
             !reachesLetter(at + 1, characters.end()))
      appendUtf8(text, U'ς');
    else
      for (UChar32 part : change->to)
        if (part)
          appendUtf8(text, part);
  }
  return text;
}

template <bool Upper>
void changeCase(KernelCall& call) {
  const auto& encoding = call.attribute<std::string>("encoding");
  require(encoding.empty() || encoding == "utf-8", "only utf-8 or '' (no encoding) is supported, received ",
          encoding);
  mapTexts(call, [&](std::string_view text) {
    if (!encoding.empty()) // TensorFlow hands ICU a C string.
      text = text.substr(0, text.find('\0'));
    if (encoding.empty() || std::ranges::none_of(text, [](char c) { return c & 0x80; })) {
      std::string ascii(text);
      for (char& c : ascii)
        c ^= (Upper ? c >= 'a' && c <= 'z' : c >= 'A' && c <= 'Z') ? 'a' ^ 'A' : 0;
      return ascii;
    }
    return inOtherCase(charactersOf(text), Upper);
  });
}

void script(KernelCall& call) {
  requireType(call.input(0), DType::Int32, "The code points");
  std::ranges::transform(call.input(0).elements<int32_t>(),
                         call.output(0, call.input(0).shape()).data<int32_t>(), [](UChar32 character) {
                           return character >= 0 && character <= UCHAR_MAX_VALUE
                                      ? valueIn(kScripts, character)
                                      : -1;
                         });
}

/// What to do about bytes, or code points, that are no character.
struct ErrorPolicy {
  explicit ErrorPolicy(const KernelCall& call)
      : isStrict(call.attribute<std::string>("errors") == "strict"),
        ignores(call.attribute<std::string>("errors") == "ignore"),
        replacesControls(call.attributes().getOr("replace_control_characters", false)),
        replacement(call.attribute<int64_t>("replacement_char")) {
    require(replacement >= 0 && replacement <= UCHAR_MAX_VALUE,
            "replacement_char out of unicode codepoint range");
  }
  bool isStrict, ignores, replacesControls;
  int64_t replacement;
};

/// Calls `visit(character, offset)` for each character of UTF-8.
template <class Visit>
void decode(std::string_view text, const ErrorPolicy& policy, const Visit& visit) {
  for (int64_t next = 0, size = std::ssize(text); next < size;) {
    int64_t offset = next;
    UChar32 character = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions,bugprone-assignment-in-if-condition): ICU's macro
    U8_NEXT(text, next, size, character);
    require(character >= 0 || !policy.isStrict, "Invalid formatting on input string");
    if (character >= (policy.replacesControls ? ' ' : 0))
      visit(character, offset);
    else if (!policy.ignores)
      visit(policy.replacement, offset);
  }
}

/// Other encodings need ICU's tables, which are larger than all the rest of the runtime.
bool acceptsUtf8(const Attributes& attributes) {
  std::string encoding = attributes.getOr<std::string>("input_encoding", "utf8");
  return strcasecmp(encoding.c_str(), "utf-8") == 0 || strcasecmp(encoding.c_str(), "utf8") == 0;
}

void decodeAll(KernelCall& call) {
  Texts texts(call.input(0));
  ErrorPolicy policy(call);
  std::vector<int64_t> splits{0}, characters, offsets;
  for (int64_t index = 0; index < texts.size(); ++index) {
    decode(texts[index], policy, [&](UChar32 character, int64_t offset) {
      characters.push_back(character);
      offsets.push_back(offset);
    });
    splits.push_back(std::ssize(characters));
  }
  call.setOutput(0, integerVector(call.outputType(0), splits));
  call.setOutput(1, integerVector(DType::Int32, characters));
  if (call.outputCount() > 2)
    call.setOutput(2, integerVector(DType::Int64, offsets));
}

void append(std::u16string& units, UChar32 character) {
  if (U_IS_BMP(character))
    units += static_cast<UChar>(character);
  else if (U_IS_SUPPLEMENTARY(character))
    units += {U16_LEAD(character), U16_TRAIL(character)};
}

std::string encoded(std::u16string_view units, std::string_view encoding) {
  if (encoding == "UTF-8")
    return toUtf8(units);
  std::string bytes;
  for (size_t next = 0; next < units.size();) {
    UChar32 value = units[next];
    if (encoding == "UTF-32-BE") {
      U16_NEXT_OR_FFFD(units, next, units.size(), value);
      bytes += {'\0', static_cast<char>(value >> 16)};
    } else {
      ++next;
    }
    bytes += {static_cast<char>(value >> 8), static_cast<char>(value)};
  }
  return bytes;
}

void encodeAll(KernelCall& call) {
  requireRank(call.input(0), 1, "input_values");
  Integers characters(call.input(0));
  std::vector<int64_t> splits = rowSplitsIn(call.input(1), characters.size());
  ErrorPolicy policy(call);
  const Tensor& result = call.output(0, {std::ssize(splits) - 1});
  for (int64_t row = 0; row < result.dim(0); ++row) {
    std::u16string units;
    for (int64_t index = splits[row]; index < splits[row + 1]; ++index) {
      auto character = static_cast<UChar32>(characters[index]);
      bool isValid = character >= 0 && character <= UCHAR_MAX_VALUE && !U_IS_SURROGATE(character);
      require(isValid || !policy.isStrict, "Code point is out of range for Unicode, or is a surrogate.");
      if (isValid || !policy.ignores)
        append(units, isValid ? character : policy.replacement);
    }
    setText(result, row, encoded(units, call.attribute<std::string>("output_encoding")));
  }
}

void transcode(KernelCall& call) {
  ErrorPolicy policy(call);
  mapTexts(call, [&](std::string_view text) {
    // Unlike the ops that decode, this one counts a control character as an error.
    require(!policy.isStrict || !policy.replacesControls ||
                std::ranges::none_of(text, [](unsigned char c) { return c < ' '; }),
            "Invalid formatting on input string");
    std::u16string units;
    decode(text, policy, [&](UChar32 character, int64_t) { append(units, character); });
    return encoded(units, call.attribute<std::string>("output_encoding"));
  });
}

} // namespace

KernelTable unicodeKernels() {
  static constexpr Kernel kTable[] = {{"StringLower", changeCase<false>},
                                      {"StringUpper", changeCase<true>},
                                      {"UnicodeScript", script},
                                      {"UnicodeDecode", decodeAll, acceptsUtf8},
                                      {"UnicodeDecodeWithOffsets", decodeAll, acceptsUtf8},
                                      {"UnicodeEncode", encodeAll},
                                      {"UnicodeTranscode", transcode, acceptsUtf8}};
  return kTable;
}

} // namespace tensorspool::runtime
