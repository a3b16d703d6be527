#include "tensorspool/runtime/Shape.h"

#include "tensorspool/runtime/Error.h"

namespace tensorspool::runtime {

int64_t Shape::size() const {
  int64_t count = 1;
  for (int64_t dim : *this) {
    require(dim >= 0, "Dimension ", dim, " must be >= 0");
    require(!__builtin_mul_overflow(count, dim, &count), "Shape ", *this, " has too many elements");
  }
  return count;
}

void Shape::failRankTooHigh() {
  fail(Code::Unimplemented, "tensorspool supports tensors of rank ", kMaxRank, " at most");
}

std::optional<Shape> merge(const Shape& a, const Shape& b) {
  if (!a.hasRank() || !b.hasRank())
    return a.hasRank() ? a : b;
  if (a.rank() != b.rank())
    return std::nullopt;
  Shape merged = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] >= 0 && b[axis] >= 0 && a[axis] != b[axis])
      return std::nullopt;
    merged[axis] = std::max(a[axis], b[axis]);
  }
  return merged;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  if (!shape.hasRank())
    return out << "<unknown>";
  out << '[';
  for (int axis = 0; axis < shape.rank(); ++axis)
    out << (axis ? "," : "") << (shape[axis] == -1 ? "?" : std::to_string(shape[axis]));
  return out << ']';
}

} // namespace tensorspool::runtime
