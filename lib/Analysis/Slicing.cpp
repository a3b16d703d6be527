#include "tensorspool/Analysis/Slicing.h"

namespace tensorspool {

std::optional<llvm::SmallVector<SliceStep>> sliceSteps(mlir::Operation* op, int inputRank,
                                                       llvm::ArrayRef<int64_t> strides) {
  if (inputRank < 0 || strides.size() > 31)
    return std::nullopt;
  llvm::SmallVector<SliceStep> steps;
  std::optional<size_t> ellipsis;
  int axes = 0;
  for (int at = 0; at < std::ssize(strides); ++at) {
    auto masked = [&](llvm::StringRef mask) { return (intAttribute(op, mask) >> at & 1) != 0; };
    if (masked("ellipsis_mask")) {
      if (ellipsis)
        return std::nullopt;
      ellipsis = steps.size();
    } else if (masked("new_axis_mask")) {
      steps.push_back({.kind = SliceStep::NewAxis});
    } else if (++axes; strides[at] == 0 || std::abs(strides[at]) > INT32_MAX) {
      return std::nullopt;
    } else if (masked("shrink_axis_mask")) {
      if (strides[at] < 0)
        return std::nullopt;
      steps.push_back({.kind = SliceStep::Index, .begin = at});
    } else {
      steps.push_back({.begin = masked("begin_mask") ? -1 : at,
                       .end = masked("end_mask") ? -1 : at,
                       .stride = strides[at]});
    }
  }
  if (axes > inputRank)
    return std::nullopt;
  steps.insert(steps.begin() + ellipsis.value_or(steps.size()), inputRank - axes, SliceStep{});
  if (llvm::count_if(steps, [](SliceStep step) { return step.kind != SliceStep::Index; }) > runtime::kMaxRank)
    return std::nullopt;
  return steps;
}

} // namespace tensorspool
