// The ops that decomposition leaves in place of arrays, lists and stacks, and that code written for XLA uses.
#include "Families.h"
#include "common/Copy.h"
#include "common/Inputs.h"
#include "tensorspool/runtime/Variable.h"

namespace tensorspool::runtime {
namespace {

void localVariable(KernelCall& call) {
  call.setOutput(0, Tensor::ofObject(DType::Resource, make<Variable>()));
}

/// Where a part starts among the elements of a tensor. As in XLA, one that would stick out is moved until it
/// fits.
int64_t offsetOfPart(const Shape& whole, const Shape& part, const Tensor& start) {
  require(part.rank() == whole.rank() && start.shape() == Shape{whole.rank()},
          "The slice and the indices must match the input's rank");
  int64_t offset = 0;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    require(part[axis] <= whole[axis], "A slice of shape ", part, " does not fit in ", whole);
    offset = offset * whole[axis] + std::clamp<int64_t>(Integers(start)[axis], 0, whole[axis] - part[axis]);
  }
  return offset;
}

void slice(KernelCall& call) {
  const Tensor& input = call.input(0);
  Shape size = shapeIn(call.input(2), "size_indices");
  int64_t offset = offsetOfPart(input.shape(), size, call.input(1));
  StridedCopy()
      .axes(size, stridesOf(size), stridesOf(input.shape()))
      .run(input.dtype(), call.output(0, size).data(), addressOf(input, offset));
}

void updateSlice(KernelCall& call) {
  const Tensor& update = call.input(1);
  requireType(update, call.input(0).dtype(), "update");
  int64_t offset = offsetOfPart(call.input(0).shape(), update.shape(), call.input(2));
  Tensor target = call.take(0);
  Shape strides = stridesOf(target.shape());
  target.makeWritable();
  StridedCopy()
      .axes(update.shape(), strides, stridesOf(update.shape()))
      .run(target.dtype(), addressOf(target, offset), update.data());
  call.setOutput(0, std::move(target));
}

} // namespace

KernelTable bufferKernels() {
  static constexpr Kernel kTable[] = {
      {"MlirLocalVarOp", localVariable}, {"XlaDynamicSlice", slice}, {"XlaDynamicUpdateSlice", updateSlice}};
  return kTable;
}

} // namespace tensorspool::runtime
