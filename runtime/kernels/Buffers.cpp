// The ops that decomposition leaves in place of arrays, lists and stacks.
#include "Families.h"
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
  for (int axis = 0; axis < rank; ++axis) {
    require(update.dim(axis) <= target.dim(axis), "An update of shape ", update.shape(), " does not fit in ",
            target.shape());
    corner[axis] = std::clamp<int64_t>(corner[axis], 0, target.dim(axis) - update.dim(axis));
  }
  target.makeWritable();
  int64_t width = rank > 0 ? update.dim(rank - 1) : 1, bytes = sizeOf(target.dtype());
  for (int64_t from = 0; from < update.size(); from += width) {
    int64_t to = 0, stride = 1, rest = from;
    for (int axis = rank - 1; axis >= 0; --axis) {
      to += (corner[axis] + rest % update.dim(axis)) * stride;
      rest /= update.dim(axis);
      stride *= target.dim(axis);
    }
    copyElements(target.dtype(), target.data() + to * bytes, update.data() + from * bytes, width);
  }
  call.setOutput(0, std::move(target));
}

} // namespace

KernelTable bufferKernels() {
  static constexpr Kernel kTable[] = {{"MlirLocalVarOp", localVariable},
                                      {"XlaDynamicUpdateSlice", updateSlice}};
  return kTable;
}

} // namespace tensorspool::runtime
