// Ops that join tensors along an axis, and cut them apart again.
#include "Families.h"
#include "common/Copy.h"
#include "common/Inputs.h"

namespace tensorspool::runtime {
namespace {

/// Lays the inputs [first, first + count) side by side, each seen as a matrix of `outer` rows.
void join(KernelCall& call, int first, int count, const Shape& shape, int axis) {
  for (int index = 0; index < count; ++index)
    requireType(call.input(first + index), call.outputType(0), "Each input");
  if (count == 1) {
    call.setOutput(0, call.take(first).view(shape));
    return;
  }
  Tensor& result = call.output(0, shape);
  if (result.size() == 0)
    return;
  int64_t outer = sizeOfAxes(shape, 0, axis), width = sizeFromAxis(shape, axis), column = 0;
  for (int index = 0; index < count; ++index) {
    const Tensor& part = call.input(first + index);
    int64_t own = sizeFromAxis(part.shape(), axis);
    StridedCopy()
        .axis(outer, width, own)
        .axis(own, 1, 1)
        .run(part.dtype(), addressOf(result, column), part.data());
    column += own;
  }
}

void pack(KernelCall& call) {
  const Shape& shape = call.input(0).shape();
  int axis = axisWithin(call.attribute<int64_t>("axis"), shape.rank() + 1);
  for (int index = 1; index < call.inputCount(); ++index)
    require(call.input(index).shape() == shape, "Shapes of all inputs must match: values[0].shape = ", shape,
            " != values[", index, "].shape = ", call.input(index).shape());
  join(call, 0, call.inputCount(), shape.slice(0, axis).append(call.inputCount()).append(shape.from(axis)),
       axis);
}

void concatenate(KernelCall& call, int first, const Tensor& axisInput) {
  require(axisInput.rank() <= 1 && axisInput.size() == 1,
          "ConcatOp : Expected concat dim tensor to be a scalar integer, but got shape ", axisInput.shape());
  const Shape& front = call.input(first).shape();
  int axis = axisWithin(axisInput.integer(), front.rank(), "concatenating dimensions");
  int count = call.inputCount() - 1;
  Shape shape = front;
  for (int index = 1; index < count; ++index) {
    const Shape& part = call.input(first + index).shape();
    require(part.rank() == front.rank(),
            "ConcatOp : Ranks of all input tensors should match: shape[0] = ", front, " vs. shape[", index,
            "] = ", part);
    for (int other = 0; other < front.rank(); ++other)
      require(other == axis || part[other] == front[other], "ConcatOp : Dimension ", other,
              " in both shapes must be equal: shape[0] = ", front, " vs. shape[", index, "] = ", part);
    shape[axis] = addDims(shape[axis], part[axis]);
  }
  join(call, first, count, shape, axis);
}

void concat(KernelCall& call) { concatenate(call, 1, call.input(0)); }

void concatV2(KernelCall& call) {
  require(call.inputCount() >= 2, "Expected at least 2 inputs");
  concatenate(call, 0, call.input(call.inputCount() - 1));
}

void unpack(KernelCall& call) {
  const Tensor& whole = call.input(0);
  int axis = axisWithin(call.attribute<int64_t>("axis"), whole.rank());
  require(whole.dim(axis) == call.outputCount(), "Input shape axis ", axis, " must equal ",
          call.outputCount(), ", got shape ", whole.shape());
  Shape shape = whole.shape().slice(0, axis).append(whole.shape().from(axis + 1));
  for (int index = 0; index < call.outputCount(); ++index)
    call.setOutput(index, sliceAlong(whole, axis, index, 1, shape));
}

void split(KernelCall& call) {
  const Tensor& whole = call.input(1);
  int axis = axisWithin(scalarIn(call.input(0), "split_dim"), whole.rank(), "split_dim");
  int count = call.outputCount();
  require(count > 0 && whole.dim(axis) % count == 0,
          "Number of ways to split should evenly divide the split dimension, but got split_dim ", axis,
          " (size = ", whole.dim(axis), ") and num_split ", count);
  Shape shape = whole.shape();
  shape[axis] /= count;
  for (int index = 0; index < count; ++index)
    call.setOutput(index, sliceAlong(whole, axis, index * shape[axis], shape[axis], shape));
}

void splitV(KernelCall& call) {
  const Tensor& whole = call.input(0);
  int axis = axisWithin(onlyIntegerIn(call.input(2), "split_dim"), whole.rank(), "split_dim");
  Integers sizes(call.input(1));
  require(call.input(1).rank() == 1 && sizes.size() == call.outputCount(),
          "size of the split_tensor must be 1-D and have the same elements as outputs got ",
          call.input(1).rank(), " -D and ", sizes.size(), " elements");
  int64_t rest = whole.dim(axis);
  bool hasRest = false;
  for (int index = 0; index < sizes.size(); ++index) {
    require(sizes[index] >= -1, "Split size at index ", index, " must be >= 0. Got: ", sizes[index]);
    require(sizes[index] != -1 || !hasRest, "There can only be one -1 in the input.");
    hasRest |= sizes[index] == -1;
    rest = addDims(rest, -std::max<int64_t>(sizes[index], 0));
  }
  require(hasRest ? rest >= 0 : rest == 0,
          "Determined shape must either match input shape along split_dim exactly if fully specified, or be "
          "less than the size of the input along split_dim if not fully specified.  Got: ",
          whole.dim(axis) - rest);
  Shape shape = whole.shape();
  int64_t start = 0;
  for (int index = 0; index < sizes.size(); ++index) {
    shape[axis] = sizes[index] == -1 ? rest : sizes[index];
    call.setOutput(index, sliceAlong(whole, axis, start, shape[axis], shape));
    start += shape[axis];
  }
}

} // namespace

KernelTable joiningKernels() {
  static constexpr Kernel kTable[] = {
      {"Pack", pack},     {"Concat", concat}, {"ConcatV2", concatV2},
      {"Unpack", unpack}, {"Split", split},   {"SplitV", splitV},
  };
  return kTable;
}

} // namespace tensorspool::runtime
