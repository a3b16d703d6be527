#include "Layouts.h"

#include "common/Copy.h"
#include "common/Inputs.h"

namespace tensorspool::runtime {

Shape reshaped(const Shape& input, const Tensor& sizes) {
  Shape shape = sizes.rank() == 0 ? Shape{sizes.integer()} : vectorIn(sizes, "sizes input");
  int unknown = -1;
  int64_t product = 1;
  bool hasZero = false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    require(shape[axis] >= -1, "Size ", axis, " must be non-negative, not ", shape[axis]);
    if (shape[axis] == -1) {
      require(unknown == -1, "Only one input size may be -1, not both ", unknown, " and ", axis);
      unknown = axis;
    } else if (shape[axis] == 0) {
      hasZero = true;
    } else {
      product = multiplyDims(product, shape[axis]);
    }
  }
  if (unknown != -1) {
    // Zeros on both sides cancel, and the other dimensions decide.
    int64_t count = 1;
    for (int64_t dim : input)
      count = multiplyDims(count, dim == 0 && hasZero ? 1 : dim);
    require(count % product == 0 || (hasZero && input.size() == 0), "Input to reshape is a tensor with ",
            count, " values, but the requested shape requires a multiple of ", product);
    shape[unknown] = count / product;
  }
  require(shape.size() == input.size(), "Input to reshape is a tensor with ", input.size(),
          " values, but the requested shape has ", shape.size());
  return shape;
}

Shape orderIn(const Tensor& permutation, int rank) {
  Shape order = vectorIn(permutation, "perm");
  require(order.rank() == rank, "transpose expects a vector of size ", rank,
          ". But input(1) is a vector of size ", order.rank());
  uint32_t seen = 0;
  for (int axis = 0; axis < order.rank(); ++axis) {
    order[axis] = axisWithin(order[axis], rank, "each axis of perm");
    seen |= 1U << order[axis];
  }
  for (int axis = 0; axis < order.rank(); ++axis)
    require(seen >> axis & 1, axis, " is missing from ", order, ".");
  return order;
}

} // namespace tensorspool::runtime
