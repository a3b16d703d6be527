#include "tensorspool/Xla/Bufferize.h"

#include <bit>

namespace tensorspool::xla {

void Search::learn(const std::vector<Check>& checks, int64_t status) {
  const Check& check = checks.at((status >> 32) - 1);
  int64_t reported = (status & UINT32_MAX) + INT32_MIN;

  if (check.kind == Check::Bound) {
    guesses_.bounds[check.site] = std::max<int64_t>(2 * check.guess, std::bit_ceil<uint64_t>(reported));
  } else if (check.kind == Check::Pin) {
    // All went right up to the first failure, so a number that fails twice has had two true values.
    if (llvm::is_contained(learnt_, check.site))
      throw runtime::Error(
          runtime::Code::Unimplemented,
          "it needs a static shape, and its shape changes from one step of a loop to the next", check.origin);
    learnt_.push_back(check.site);
    auto stale = llvm::find_if(guesses_.pins, [&](const auto& pin) { return pin.first == check.site; });
    guesses_.pins.erase(std::remove_if(stale, guesses_.pins.end(),
                                       [&](const auto& pin) {
                                         return pin.first == check.site ||
                                                !llvm::is_contained(learnt_, pin.first);
                                       }),
                        guesses_.pins.end());
    guesses_.pins.emplace_back(check.site, reported);
  } else {
    std::string message = check.message;
    if (size_t place = message.find("{}"); place != std::string::npos)
      message.replace(place, 2, std::to_string(reported));
    throw runtime::Error(check.code, message, check.origin);
  }
}

} // namespace tensorspool::xla
