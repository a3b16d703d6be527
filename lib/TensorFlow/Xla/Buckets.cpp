#include "tensorspool/TensorFlow/Xla/Buckets.h"

#include "tensorspool/TensorFlow/Xla/Operands.h"

namespace tensorspool::interop {

using xla::Argument;

/// So many sets of shapes get programs of their own, which are faster.
static constexpr size_t kExactShapes = 2;

std::optional<std::vector<Argument>> Buckets::widen(std::vector<Argument> arguments) {
  if (llvm::is_contained(exact_, arguments))
    return std::nullopt;
  for (size_t index = 0; !exact_.empty() && index < arguments.size(); ++index) {
    const runtime::Shape &before = exact_[0][index].type.shape, &now = arguments[index].type.shape;
    for (int axis = 0; axis < std::min(before.rank(), now.rank()); ++axis)
      if (arguments[index].kind == Argument::Tensor && before[axis] != now[axis])
        varying_.emplace(index, axis);
  }
  if (exact_.size() < kExactShapes) {
    exact_.push_back(std::move(arguments));
    return std::nullopt;
  }
  // Axes of equal size share a number, which saves the program from comparing them.
  std::map<int64_t, int64_t> numbers;
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    runtime::Shape& shape = argument.type.shape;
    std::vector<int64_t> layout;
    for (int axis = 0; argument.kind == Argument::Tensor && axis < shape.rank(); ++axis)
      layout.insert(layout.end(), {-1, shape[axis]});
    for (int axis = 0; 2 * axis < std::ssize(layout); ++axis) {
      // An axis of size 0 or 1 is special to many ops.
      if (!varying_.contains({index, axis}) || shape[axis] <= 1)
        continue;
      layout[2 * axis] = numbers.try_emplace(shape[axis], numbers.size()).first->second;
      shape[axis] = paddedSize(shape[axis]);
      layout[2 * axis + 1] = shape[axis] > paddedSize(0) ? shape[axis] / 2 + 1 : 2;
      argument.layout = layout;
    }
  }
  return numbers.empty() ? std::nullopt : std::optional(std::move(arguments));
}

} // namespace tensorspool::interop
