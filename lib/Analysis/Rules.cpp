#include "Rules.h"

namespace tensorspool {

using runtime::Shape;

const Fact& Inference::in(size_t index) const {
  static const Fact unknown = Fact::unknown();
  return index < operands.size() ? *operands[index] : unknown;
}

std::optional<int64_t> Inference::integer(size_t index) const {
  return in(index).integers.size() == 1 ? in(index).integers[0] : std::nullopt;
}

std::optional<int> Inference::axis(size_t index, int rank) const {
  std::optional<int64_t> value = integer(index);
  return value ? normalAxis(*value, rank) : std::nullopt;
}

Shape Inference::shapeIn(size_t index) const {
  const Fact& fact = in(index);
  if (fact.shape.rank() != 1 || fact.shape[0] > runtime::kMaxRank)
    return Shape::unranked();
  Shape dims = unknownDims(fact.shape[0]);
  for (auto [axis, dim] : llvm::enumerate(fact.integers))
    dims[axis] = std::max<int64_t>(dim.value_or(-1), -1);
  return dims;
}

Shape unknownDims(int rank) {
  return rank < 0 || rank > runtime::kMaxRank ? Shape::unranked() : Shape(Integers(rank, -1));
}

Shape broadcastShapes(const Shape& a, const Shape& b) {
  if (!a.hasRank() || !b.hasRank())
    return Shape::unranked();
  if (a.rank() < b.rank())
    return broadcastShapes(b, a);
  Shape shape = a;
  for (int axis = 0; axis < b.rank(); ++axis) {
    int64_t& dim = shape[a.rank() - b.rank() + axis];
    if (dim == 1 || (dim < 0 && b[axis] != 1))
      dim = b[axis];
    else if (b[axis] >= 0 && b[axis] != 1 && b[axis] != dim)
      return Shape::unranked();
  }
  return shape;
}

Shape refined(const Shape& a, const Shape& b) { return merge(a, b).value_or(Shape::unranked()); }

Shape joined(const Shape& a, const Shape& b) {
  if (!a.hasRank() || !b.hasRank() || a.rank() + b.rank() > runtime::kMaxRank)
    return Shape::unranked();
  return Shape(a).append(b);
}

int64_t elementCount(const Shape& shape) {
  if (!shape.isFull())
    return -1;
  int64_t count = 1;
  for (int64_t dim : shape)
    if (llvm::MulOverflow(count, dim, count))
      return -1;
  return count;
}

} // namespace tensorspool
