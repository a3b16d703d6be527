#include "tensorspool/Opt/Opt.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/Support/SourceMgr.h>

using namespace llvm;

namespace tensorspool::opt {
namespace {

constexpr int kDeepestNesting = 500;

bool isWordCharacter(char character) {
  return isAlnum(character) || StringRef("_.$!#@%^").contains(character);
}

/// A comment, a string, an arrow, a word with its sigil, or one character.
StringRef firstToken(StringRef text) {
  if (text.starts_with("//"))
    return text.take_until([](char character) { return character == '\n'; });
  if (text.starts_with("->"))
    return text.take_front(2);
  if (text.front() == '"') {
    size_t end = 1;
    while (end < text.size() && text[end] != '"' && text[end] != '\n')
      end += text[end] == '\\' ? 2 : 1;
    return text.take_front(end + 1);
  }
  return isWordCharacter(text.front()) ? text.take_while(isWordCharacter) : text.take_front();
}

std::string respell(StringRef token, StringRef rest) {
  if (token.starts_with("!tf.") || token.starts_with("#tf."))
    return (token.take_front() + "tf_type." + token.drop_front(4)).str();
  rest = rest.ltrim();
  if (token == "func" && (rest.starts_with("@") || rest.starts_with("private") ||
                          rest.starts_with("public") || rest.starts_with("nested")))
    return "func.func";
  if (token == "constant" && rest.starts_with("dense"))
    return "arith.constant";
  return StringSwitch<StringRef>(token)
      .Case("builtin.func", "func.func")
      .Case("\"std.return\"", "\"func.return\"")
      .Case("\"std.constant\"", "\"arith.constant\"")
      .Default(token)
      .str();
}

} // namespace

std::unique_ptr<MemoryBuffer> prepareText(std::unique_ptr<MemoryBuffer> text) {
  if (text->getBuffer().starts_with("ML\xefR"))
    return text;
  std::string result;
  int depth = 0;
  for (StringRef rest = text->getBuffer(); !rest.empty();) {
    StringRef token = firstToken(rest);
    rest = rest.drop_front(token.size());
    depth = std::max(0, depth + StringRef("([{<").contains(token[0]) - StringRef(")]}>").contains(token[0]));
    if (depth > kDeepestNesting) {
      SourceMgr sources;
      sources.AddNewSourceBuffer(std::move(text), SMLoc());
      sources.PrintMessage(SMLoc::getFromPointer(token.begin()), SourceMgr::DK_Error,
                           "brackets nest too deeply");
      return nullptr;
    }
    result += respell(token, rest);
  }
  return MemoryBuffer::getMemBufferCopy(result, text->getBufferIdentifier());
}

} // namespace tensorspool::opt
