#include "Texts.h"

#include <map>
#include <re2/re2.h>

namespace tensorspool::runtime {
namespace {

/// Each thread keeps the patterns that it has lately used, so that threads share no automaton and no lock.
const RE2& compiled(std::string_view pattern) {
  constexpr size_t kMostKept = 64;
  thread_local std::map<std::string, RE2, std::less<>> kept;
  auto found = kept.find(pattern);
  if (found == kept.end()) {
    if (kept.size() == kMostKept)
      kept.clear();
    found = kept.try_emplace(std::string(pattern), re2::StringPiece(pattern), RE2::Quiet).first;
  }
  require(found->second.ok(), "Invalid pattern: ", pattern, ", error: ", found->second.error());
  return found->second;
}

/// The static ops have as attributes what the others have as inputs.
std::string_view argument(const KernelCall& call, int input, std::string_view name) {
  return call.inputCount() > 1 ? scalarTextIn(call.input(input), name) : call.attribute<std::string>(name);
}

void fullMatch(KernelCall& call) {
  const RE2& pattern = compiled(argument(call, 1, "pattern"));
  mapTexts(call, [&](std::string_view text) { return RE2::FullMatch(text, pattern); });
}

void replace(KernelCall& call) {
  const RE2& pattern = compiled(argument(call, 1, "pattern"));
  std::string_view rewrite = argument(call, 2, "rewrite");
  bool everywhere = call.attribute<bool>("replace_global");
  mapTexts(call, [&](std::string_view original) {
    std::string text(original);
    if (everywhere)
      RE2::GlobalReplace(&text, pattern, rewrite);
    else
      RE2::Replace(&text, pattern, rewrite);
    return text;
  });
}

} // namespace

KernelTable regexKernels() {
  static constexpr Kernel kTable[] = {{"RegexFullMatch", fullMatch},
                                      {"StaticRegexFullMatch", fullMatch},
                                      {"RegexReplace", replace},
                                      {"StaticRegexReplace", replace}};
  return kTable;
}

} // namespace tensorspool::runtime
