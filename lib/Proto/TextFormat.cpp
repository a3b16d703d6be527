#include "tensorspool/Proto/Message.h"
#include "tensorspool/runtime/Error.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>
#include <protozero/pbf_writer.hpp>

#include <clocale>

namespace tensorspool::proto {

using llvm::StringRef;

namespace {

struct Field {
  StringRef message, name;
  uint32_t number;
  StringRef type;
};

constexpr Field kFields[] = {
#define FIELD(message, name, number, type) {#message, #name, number, #type},
#include "tensorspool/Proto/Schema.def"
};

/// Indexed by number, with "DT_" left off.
constexpr StringRef kDataTypes[] = {"INVALID",
                                    "FLOAT",
                                    "DOUBLE",
                                    "INT32",
                                    "UINT8",
                                    "INT16",
                                    "INT8",
                                    "STRING",
                                    "COMPLEX64",
                                    "INT64",
                                    "BOOL",
                                    "QINT8",
                                    "QUINT8",
                                    "QINT32",
                                    "BFLOAT16",
                                    "QINT16",
                                    "QUINT16",
                                    "UINT16",
                                    "COMPLEX128",
                                    "HALF",
                                    "RESOURCE",
                                    "VARIANT",
                                    "UINT32",
                                    "UINT64",
                                    "FLOAT8_E5M2",
                                    "FLOAT8_E4M3FN",
                                    "FLOAT8_E4M3FNUZ",
                                    "FLOAT8_E4M3B11FNUZ",
                                    "FLOAT8_E5M2FNUZ",
                                    "INT4",
                                    "UINT4",
                                    "INT2",
                                    "UINT2",
                                    "FLOAT4_E2M1FN"};
constexpr int kReferenceOffset = 100;
constexpr int kMaxDepth = 100;

llvm::ArrayRef<Field> fieldsOf(StringRef message) {
  auto belongs = [&](const Field& field) { return field.message == message; };
  return llvm::ArrayRef(kFields).drop_until(belongs).take_while(belongs);
}

class TextReader {
public:
  explicit TextReader(StringRef text) : text_(text), rest_(text) { rest_.consume_front("\xEF\xBB\xBF"); }

  /// Reads fields up to `closer`, which is 0 for the end of the text.
  std::string readMessage(StringRef type, char closer, int depth) {
    check(depth < kMaxDepth, "fewer nested messages");
    llvm::ArrayRef<Field> fields = fieldsOf(type);
    std::string bytes;
    protozero::pbf_writer writer(bytes);
    while (closer ? !consume(closer) : !atEnd()) {
      StringRef name = readFieldName();
      const Field* known = llvm::find_if(fields, [&](const Field& field) { return field.name == name; });
      Field field = known == fields.end() ? Field{} : *known;
      if (type == "Any" && name.contains('/')) // Its value, spelled out under the address of its type.
        field = {type, name, Any::value,
                 fieldsOf(name.rsplit('.').second).empty() ? "Any" : name.rsplit('.').second};
      check(consume(':') || peek() == '{' || peek() == '<' || peek() == '[', "':' or '{'");
      if (!consume('[')) {
        readValue(field, writer, depth);
      } else if (!consume(']')) {
        do
          readValue(field, writer, depth);
        while (consume(','));
        check(consume(']'), "']'");
      }
      if (!consume(','))
        consume(';');
    }
    return bytes;
  }

  StringRef firstFieldName() { return atEnd() ? "" : readFieldName(); }

private:
  void check(bool condition, std::string_view expected) const {
    if (!condition)
      runtime::fail(runtime::Code::DataLoss, "The text is cut short or corrupt: expected ", expected,
                    " on line ", text_.drop_back(rest_.size()).count('\n') + 1);
  }

  bool atEnd() {
    for (rest_ = rest_.ltrim(); rest_.starts_with("#");)
      rest_ = rest_.drop_until([](char c) { return c == '\n'; }).ltrim();
    return rest_.empty();
  }
  char peek() { return atEnd() ? '\0' : rest_.front(); }
  bool consume(char token) { return peek() == token && rest_.consume_front(StringRef(&token, 1)); }

  StringRef readWord(std::string_view expected) {
    atEnd();
    StringRef word =
        rest_.take_while([](char c) { return llvm::isAlnum(c) || StringRef("_.+-/").contains(c); });
    check(!word.empty(), expected);
    rest_ = rest_.drop_front(word.size());
    return word;
  }

  StringRef readFieldName() {
    if (!consume('['))
      return readWord("a field name or '}'");
    StringRef name = readWord("an extension's name");
    check(consume(']'), "']'");
    return name.contains('/') ? name : "";
  }

  /// A field that the schema lacks has the number 0.
  void readValue(const Field& field, protozero::pbf_writer& writer, int depth) {
    if (char opener = peek(); consume('{') || consume('<')) {
      check(!field.number || !fieldsOf(field.type).empty(), "a plain value");
      std::string bytes = readMessage(field.type, opener == '{' ? '}' : '>', depth + 1);
      if (field.number)
        writer.add_bytes(field.number, bytes);
    } else if (opener == '"' || opener == '\'') {
      check(!field.number || field.type == "bytes", "a value without quotes");
      std::string bytes = readString();
      if (field.number)
        writer.add_bytes(field.number, bytes);
    } else if (StringRef word = readWord("a value"); field.number) {
      writeScalar(field, word, writer);
    }
  }

  void writeScalar(const Field& field, StringRef word, protozero::pbf_writer& writer) {
    if (field.type == "float")
      return writer.add_float(field.number, static_cast<float>(toDouble(word)));
    if (field.type == "double")
      return writer.add_double(field.number, toDouble(word));
    if (field.type == "bool") {
      bool value = llvm::is_contained({"true", "True", "t", "1"}, word);
      check(value || llvm::is_contained({"false", "False", "f", "0"}, word), "true or false");
      return writer.add_bool(field.number, value);
    }
    if (field.type == "DataType" && word.consume_front("DT_")) {
      int offset = word.consume_back("_REF") ? kReferenceOffset : 0;
      const StringRef* name = llvm::find(kDataTypes, word);
      return writer.add_int64(field.number, offset + (name - kDataTypes));
    }
    check(field.type == "integer" || field.type == "DataType", "a string or '{'");
    bool negative = word.consume_front("-");
    uint64_t magnitude = 0;
    check(!word.getAsInteger(0, magnitude), "an integer");
    writer.add_uint64(field.number, negative ? -magnitude : magnitude);
  }

  double toDouble(StringRef word) const {
    if (!word.ends_with_insensitive("inf"))
      word.consume_back_insensitive("f");
    // Unlike from_chars, this rounds a number out of range to zero or infinity.
    static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    std::string terminated = word.str();
    char* end = nullptr;
    double value = strtod_l(terminated.c_str(), &end, plain);
    check(!word.empty() && *end == '\0', "a number");
    return value;
  }

  /// Strings that follow one another are one string.
  std::string readString() {
    std::string bytes;
    for (char quote = peek(); consume('"') || consume('\''); quote = peek())
      for (char c = next(); c != quote; c = next())
        c == '\\' ? readEscape(bytes) : bytes.push_back(c);
    return bytes;
  }

  char next() {
    check(!rest_.empty() && rest_.front() != '\n', "a closing quote");
    char c = rest_.front();
    rest_ = rest_.drop_front();
    return c;
  }

  uint32_t readDigits(unsigned radix, size_t most) {
    StringRef digits =
        rest_.take_front(most).take_while([&](char c) { return llvm::hexDigitValue(c) < radix; });
    uint32_t value = 0;
    check(!digits.getAsInteger(radix, value), "an escape sequence");
    rest_ = rest_.drop_front(digits.size());
    return value;
  }

  void readEscape(std::string& bytes) {
    if (!rest_.empty() && llvm::isDigit(rest_.front()))
      return bytes.push_back(static_cast<char>(readDigits(8, 3)));
    char kind = next();
    if (kind == 'x' || kind == 'X')
      return bytes.push_back(static_cast<char>(readDigits(16, 2)));
    if (kind == 'u' || kind == 'U') {
      char encoded[UNI_MAX_UTF8_BYTES_PER_CODE_POINT];
      char* end = encoded;
      check(llvm::ConvertCodePointToUTF8(readDigits(16, kind == 'u' ? 4 : 8), end), "a Unicode character");
      bytes.append(encoded, end);
      return;
    }
    size_t index = StringRef("abfnrtv\\?'\"").find(kind);
    check(index != StringRef::npos, "an escape sequence");
    bytes.push_back("\a\b\f\n\r\t\v\\?'\""[index]);
  }

  StringRef text_, rest_;
};

} // namespace

std::string fromText(std::string_view message, std::string_view text) {
  return TextReader(text).readMessage(message, '\0', 0);
}

std::string_view firstFieldName(std::string_view text) { return TextReader(text).firstFieldName(); }

std::string dataTypeName(int64_t number) {
  if (number < 0 || number >= std::ssize(kDataTypes))
    return "number " + std::to_string(number);
  return "DT_" + kDataTypes[number].str();
}

} // namespace tensorspool::proto
