// The ops that decomposition leaves in place of arrays, lists and stacks.
#include "Families.h"
#include "common/Copy.h"
#include "tensorspool/runtime/Variable.h"

namespace tensorspool::runtime {
namespace {

void localVariable(KernelCall& call) {
  call.setOutput(0, Tensor::ofObject(DType::Resource, make<Variable>()));
}

/// As in XLA, an update that would stick out is moved until it fits.
void updateSlice(KernelCall& call) {
  const Tensor& update = call.input(1);
  std::vector<int64_t> corner = call.input(2).integers();
  Tensor target = call.take(0);
  int rank = target.rank();
  require(update.dtype() == target.dtype() && update.rank() == rank && std::ssize(corner) == rank,
          "The update and the indices must match the input's dtype and rank");
  Shape strides = stridesOf(target.shape());
  int64_t offset = 0;
  for (int axis = 0; axis < rank; ++axis) {
    require(update.dim(axis) <= target.dim(axis), "An update of shape ", update.shape(), " does not fit in ",
            target.shape());
    offset += std::clamp<int64_t>(corner[axis], 0, target.dim(axis) - update.dim(axis)) * strides[axis];
  }
  target.makeWritable();
  StridedCopy()
      .axes(update.shape(), strides, stridesOf(update.shape()))
      .run(target.dtype(), addressOf(target, offset), update.data());
  call.setOutput(0, std::move(target));
}

} // namespace

KernelTable bufferKernels() {
  static constexpr Kernel kTable[] = {{"MlirLocalVarOp", localVariable},
                                      {"XlaDynamicUpdateSlice", updateSlice}};
  return kTable;
}

} // namespace tensorspool::runtime
