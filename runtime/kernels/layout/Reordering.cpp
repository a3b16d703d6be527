// Ops that permute or repeat the elements of a tensor.
#include "Families.h"
#include "Layouts.h"
#include "common/Copy.h"
#include "common/Inputs.h"
#include "elementwise/Arithmetic.h"

namespace tensorspool::runtime {
namespace {

void transpose(KernelCall& call) {
  call.setOutput(0, transposed(call.input(0), orderIn(call.input(1), call.input(0).rank())));
}

void conjugateTranspose(KernelCall& call) {
  call.setOutput(0, conjugated(transposed(call.input(0), orderIn(call.input(1), call.input(0).rank()))));
}

void invertPermutation(KernelCall& call) {
  requireRank(call.input(0), 1, "The permutation");
  Integers order(call.input(0));
  std::vector<int64_t> inverse(order.size(), -1);
  for (int64_t index = 0; index < order.size(); ++index) {
    require(isIndexInto(order[index], order.size()), order[index], " is not between 0 and ", order.size());
    require(inverse[order[index]] == -1, order[index], " is duplicated in the input.");
    inverse[order[index]] = index;
  }
  call.setOutput(0, integerVector(call.outputType(0), inverse));
}

void tile(KernelCall& call) {
  const Tensor& input = call.input(0);
  Shape multiples = vectorIn(call.input(1), "multiples"), shape = input.shape();
  require(multiples.rank() == input.rank(), "Expected multiples argument to be a vector of length ",
          input.rank(), " but got length ", multiples.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    require(multiples[axis] >= 0, "Expected multiples[", axis, "] >= 0, but got ", multiples[axis]);
    shape[axis] = multiplyDims(shape[axis], multiples[axis]);
  }
  if (shape == input.shape()) {
    call.setOutput(0, call.take(0));
    return;
  }
  Shape to = stridesOf(shape), from = stridesOf(input.shape());
  StridedCopy copy;
  for (int axis = 0; axis < shape.rank(); ++axis)
    copy.axis(multiples[axis], input.dim(axis) * to[axis], 0).axis(input.dim(axis), to[axis], from[axis]);
  copy.run(input.dtype(), call.setOutput(0, Tensor(input.dtype(), shape)).data(), input.data());
}

void broadcastTo(KernelCall& call) {
  const Tensor& input = call.input(0);
  Shape shape = shapeIn(call.input(1));
  require(input.rank() <= shape.rank(), "Rank of input (", input.rank(),
          ") must be no greater than rank of output shape (", shape.rank(), ").");
  std::optional<Shape> strides = broadcastStrides(input.shape(), shape);
  require(strides.has_value(), "Incompatible shapes: ", input.shape(), " vs. ", shape);
  call.setOutput(0, selected(input, shape, *strides));
}

/// Bit i of `axes` says that axis i runs backwards.
void reverseAxes(KernelCall& call, uint32_t axes) {
  const Tensor& input = call.input(0);
  Shape strides = stridesOf(input.shape());
  int64_t offset = 0;
  for (int axis = 0; axis < input.rank(); ++axis)
    if (axes >> axis & 1) {
      offset += (input.dim(axis) - 1) * strides[axis];
      strides[axis] = -strides[axis];
    }
  call.setOutput(0, selected(input, input.shape(), strides, offset));
}

void reverse(KernelCall& call) {
  const Tensor& flags = call.input(1);
  int rank = call.input(0).rank();
  requireType(flags, DType::Bool, "dims");
  require(rank == 0 || flags.shape() == Shape{rank},
          "'dims' must have the same number of values as 'input' has dimensions. 'input' has ", rank,
          ", and 'dims' has shape ", flags.shape());
  uint32_t axes = 0;
  for (int axis = 0; axis < rank; ++axis)
    axes |= static_cast<uint32_t>(flags.data<bool>()[axis]) << axis;
  reverseAxes(call, axes);
}

void reverseV2(KernelCall& call) {
  const Tensor& input = call.input(0);
  uint32_t axes = 0;
  if (input.rank() > 0 && input.size() > 0)
    for (int64_t named : vectorIn(call.input(1), "axis")) {
      int axis = axisWithin(named, input.rank());
      require(!(axes >> axis & 1), "axis ", axis, " specified more than once.");
      axes |= 1U << axis;
    }
  reverseAxes(call, axes);
}

void reverseSequence(KernelCall& call) {
  const Tensor& input = call.input(0);
  requireRank(call.input(1), 1, "seq_lengths");
  Integers lengths(call.input(1));
  int64_t time = call.attribute<int64_t>("seq_dim"), batch = call.attribute<int64_t>("batch_dim");
  require(time != batch, "batch_dim == seq_dim == ", time);
  require(isIndexInto(time, input.rank()), "seq_dim must be < input rank ( ", time, " vs. ", input.rank(),
          ")");
  require(isIndexInto(batch, input.rank()), "batch_dim must be < input rank ( ", batch, " vs. ", input.rank(),
          ")");
  require(lengths.size() == input.dim(batch), "Length of seq_lengths != input.dims(", batch, "), (",
          lengths.size(), " vs. ", input.dim(batch), ")");
  Tensor& result = call.setOutput(0, input.clone());
  Shape extents = input.shape(), forwards = stridesOf(extents), backwards = forwards;
  backwards[time] = -forwards[time];
  extents[batch] = 1;
  for (int64_t row = 0; row < lengths.size(); ++row) {
    require(lengths[row] >= 0, "seq_lens(", row, ") < 0");
    require(lengths[row] <= input.dim(time), "seq_lens(", row, ") > input.dims(", time, ")");
    extents[time] = lengths[row];
    int64_t start = row * forwards[batch];
    StridedCopy()
        .axes(extents, forwards, backwards)
        .run(input.dtype(), addressOf(result, start),
             addressOf(input, start + (lengths[row] - 1) * forwards[time]));
  }
}

Tensor rolled(const Tensor& input, int axis, int64_t shift) {
  int64_t outer = sizeOfAxes(input.shape(), 0, axis), width = sizeFromAxis(input.shape(), axis);
  int64_t wrapped = shift * sizeFromAxis(input.shape(), axis + 1), kept = width - wrapped;
  Tensor result(input.dtype(), input.shape());
  StridedCopy rows;
  rows.axis(outer, width, width);
  StridedCopy(rows).axis(kept, 1, 1).run(input.dtype(), addressOf(result, wrapped), input.data());
  rows.axis(wrapped, 1, 1).run(input.dtype(), result.data(), addressOf(input, kept));
  return result;
}

void roll(KernelCall& call) {
  require(call.input(0).rank() > 0, "input must be 1-D or higher");
  require(call.input(1).rank() <= 1,
          "shift must be a scalar or a 1-D vector. Found: ", call.input(1).shape());
  require(call.input(1).shape() == call.input(2).shape(), "shift and axis must have the same size");
  Integers shifts(call.input(1)), axes(call.input(2));
  Tensor result = call.input(0);
  for (int64_t index = 0; index < shifts.size(); ++index) {
    int axis = axisWithin(axes[index], result.rank());
    int64_t dim = std::max<int64_t>(result.dim(axis), 1), shift = shifts[index] % dim;
    if (shift != 0)
      result = rolled(result, axis, shift < 0 ? shift + dim : shift);
  }
  call.setOutput(0, std::move(result));
}

} // namespace

KernelTable reorderingKernels() {
  static constexpr Kernel kTable[] = {
      {"Transpose", transpose},
      {"ConjugateTranspose", conjugateTranspose},
      {"InvertPermutation", invertPermutation},
      {"Tile", tile},
      {"BroadcastTo", broadcastTo},
      {"Reverse", reverse},
      {"ReverseV2", reverseV2},
      {"ReverseSequence", reverseSequence},
      {"Roll", roll},
  };
  return kTable;
}

} // namespace tensorspool::runtime
