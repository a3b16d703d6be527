#include "tensorspool/Xla/Bufferize.h"

#include <bit>

namespace tensorspool::xla {
namespace {

/// A larger answer may have been computed from lost elements, and would cost much memory. It has to fail
/// first.
constexpr int64_t kLargestLikelySize = 1 << 16;

void raiseBound(Guesses& guesses, const Question& question, int64_t needed) {
  int64_t& bound = guesses.bounds[question.site];
  bound = std::max<int64_t>(
      {bound, 2 * question.guess.value_or(0), std::bit_cast<int64_t>(std::bit_ceil<uint64_t>(needed))});
}

void setPin(Guesses& guesses, Site site, int64_t number) {
  llvm::erase_if(guesses.pins, [&](const auto& pin) { return pin.first == site; });
  guesses.pins.emplace_back(site, number);
}

} // namespace

runtime::Error Check::error(Status status) const {
  std::string text = message;
  if (size_t place = text.find("{}"); place != std::string::npos)
    text.replace(place, 2, std::to_string(status.reported()));
  return {code, text, origin};
}

void Search::learn(const Bufferized& program, llvm::ArrayRef<int64_t> header) {
  Status status{header.front()};
  const Check& check = program.failedCheck(status);
  int64_t reported = status.reported();

  if (check.kind == Check::Bound) {
    for (const Question& question : program.questions)
      if (question.kind == Check::Bound && question.site == check.site)
        raiseBound(guesses_, question, reported);
  } else if (check.kind == Check::Pin) {
    // All went right up to the first failure, so a number that fails twice has had two true values.
    if (llvm::is_contained(learnt_, check.site))
      throw runtime::Error(runtime::Code::Unimplemented,
                           "it needs a static shape, and its shape changes from one iteration to the next",
                           check.origin);
    learnt_.push_back(check.site);
    auto stale = llvm::find_if(guesses_.pins, [&](const auto& pin) { return pin.first == check.site; });
    guesses_.pins.erase(
        std::remove_if(stale, guesses_.pins.end(),
                       [&](const auto& pin) { return !llvm::is_contained(learnt_, pin.first); }),
        guesses_.pins.end());
    setPin(guesses_, check.site, reported);
  } else {
    throw check.error(status);
  }

  certain_ = guesses_;
  auto answers = header.drop_back(program.streams.size()).take_back(program.questions.size());
  for (auto [question, answer] : llvm::zip(program.questions, answers)) {
    if (answer == 0 || (question.kind == Check::Bound && question.site != check.site &&
                        answer > std::max(kLargestLikelySize, 2 * reported)))
      continue;
    if (question.kind == Check::Bound)
      raiseBound(guesses_, question, answer);
    else if (question.guess != answer - kPinOffset && !llvm::is_contained(learnt_, question.site))
      setPin(guesses_, question.site, answer - kPinOffset);
  }
  if (certain_ == guesses_)
    certain_.reset();
}

bool Search::retreat() {
  if (!certain_)
    return false;
  guesses_ = std::move(*certain_);
  certain_.reset();
  return true;
}

} // namespace tensorspool::xla
