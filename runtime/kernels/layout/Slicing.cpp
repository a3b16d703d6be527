// Ops that read or write a regular part of a tensor.
#include "Families.h"
#include "common/Copy.h"
#include "variables/VariableInputs.h"

#include <bit>

namespace tensorspool::runtime {
namespace {

void slice(KernelCall& call) {
  const Tensor& whole = call.input(0);
  Shape begin = vectorIn(call.input(1), "begin"), shape = vectorIn(call.input(2), "size");
  require(begin.rank() == whole.rank() && shape.rank() == whole.rank(),
          "Expected begin and size arguments to be 1-D tensors of size ", whole.rank(), ", but got shapes ",
          call.input(1).shape(), " and ", call.input(2).shape(), " instead.");
  Shape strides = stridesOf(whole.shape());
  int64_t offset = 0;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    require(begin[axis] >= 0 && begin[axis] <= whole.dim(axis), "Expected begin[", axis, "] in [0, ",
            whole.dim(axis), "], but got ", begin[axis]);
    int64_t room = whole.dim(axis) - begin[axis];
    if (shape[axis] == -1)
      shape[axis] = room;
    require(shape[axis] >= 0 && shape[axis] <= room, "Expected size[", axis, "] in [0, ", room, "], but got ",
            shape[axis]);
    offset += begin[axis] * strides[axis];
  }
  call.setOutput(0, selected(whole, shape, strides, offset));
}

/// The elements that the inputs 1 to 3 and the masks of a strided slice name: `offset + index · strides`.
struct Selection {
  Selection(const KernelCall& call, const Shape& whole);

  Shape shape, strides;
  int64_t offset = 0;

private:
  void addRange(int64_t dim, int64_t stride, std::optional<int64_t> begin, std::optional<int64_t> end,
                int64_t step);
};

Selection::Selection(const KernelCall& call, const Shape& whole) {
  const Tensor& first = call.input(1);
  require(first.rank() == 1 && first.size() < 32 && call.input(2).shape() == first.shape() &&
              call.input(3).shape() == first.shape(),
          "Expected begin, end, and strides to be 1D equal size tensors, but got shapes ", first.shape(),
          ", ", call.input(2).shape(), ", and ", call.input(3).shape(), " instead.");
  Integers begin(first), end(call.input(2)), steps(call.input(3));
  auto mask = [&](std::string_view name) { return static_cast<uint32_t>(call.attribute<int64_t>(name)); };
  uint32_t openBegin = mask("begin_mask"), openEnd = mask("end_mask"), ellipsis = mask("ellipsis_mask");
  uint32_t newAxis = mask("new_axis_mask"), shrink = mask("shrink_axis_mask");
  require(std::popcount(ellipsis) <= 1, "Multiple ellipses in slice spec not allowed");

  Shape own = stridesOf(whole);
  int axis = 0, count = begin.size();
  auto keepAxesUpTo = [&](int last) {
    for (; axis < last; ++axis)
      addRange(whole[axis], own[axis], {}, {}, 1);
  };
  for (int index = 0; index < count; ++index) {
    uint32_t bit = 1U << index;
    if (ellipsis & bit) {
      uint32_t later = ((1U << count) - 1) & ~(2 * bit - 1);
      keepAxesUpTo(whole.rank() - std::popcount(later & ~newAxis));
      continue;
    }
    if (newAxis & bit) {
      addRange(1, 0, {}, {}, 1);
      continue;
    }
    require(axis < whole.rank(), "Index out of range using input dim ", axis, "; input has only ",
            whole.rank(), " dims");
    require(steps[index] != 0, "strides[", axis, "] must be non-zero");
    if (shrink & bit) {
      require(steps[index] > 0, "only stride 1 allowed on non-range indexing.");
      int64_t position = begin[index] < 0 ? begin[index] + whole[axis] : begin[index];
      require(isIndexInto(position, whole[axis]), "slice index ", begin[index], " of dimension ", axis,
              " out of bounds.");
      offset += position * own[axis];
    } else {
      addRange(whole[axis], own[axis], openBegin & bit ? std::nullopt : std::optional(begin[index]),
               openEnd & bit ? std::nullopt : std::optional(end[index]), steps[index]);
    }
    ++axis;
  }
  keepAxesUpTo(whole.rank());
}

void Selection::addRange(int64_t dim, int64_t stride, std::optional<int64_t> begin,
                         std::optional<int64_t> end, int64_t step) {
  int64_t low = step > 0 ? 0 : -1, high = low + dim;
  auto clamped = [&](int64_t index) { return std::clamp(index < 0 ? index + dim : index, low, high); };
  int64_t first = begin ? clamped(*begin) : step > 0 ? low : high;
  int64_t distance = (end ? clamped(*end) : step > 0 ? high : low) - first;
  int64_t count = (distance < 0) != (step < 0) ? 0
                  : step == 1                  ? distance
                                               : distance / step + (distance % step != 0);
  shape.append(count);
  strides.append(stride * step);
  offset += count > 0 ? first * stride : 0;
}

void stridedSlice(KernelCall& call) {
  Selection selection(call, call.input(0).shape());
  call.setOutput(0, selected(call.input(0), selection.shape, selection.strides, selection.offset));
}

void stridedSliceGrad(KernelCall& call) {
  Shape shape = shapeIn(call.input(0));
  Selection selection(call, shape);
  const Tensor& gradient = call.input(4);
  require(gradient.shape() == selection.shape, "shape of dy was ", gradient.shape(), " instead of ",
          selection.shape);
  Tensor& result = call.setOutput(0, Tensor::zeros(gradient.dtype(), shape));
  StridedCopy()
      .axes(selection.shape, selection.strides, stridesOf(selection.shape))
      .run(result.dtype(), addressOf(result, selection.offset), gradient.data());
}

/// The checked write of input 4, broadcast, into a selection of `whole`.
class Assignment {
public:
  Assignment(const KernelCall& call, const Tensor& whole) : value_(call.input(4)) {
    Selection selection(call, whole.shape());
    requireType(value_, whole.dtype(), "value");
    Shape shape = value_.shape();
    while (shape.rank() > selection.shape.rank() && shape[0] == 1)
      shape = shape.from(1);
    std::optional<Shape> strides = broadcastStrides(shape, selection.shape);
    require(strides || selection.shape.size() == 0, "Cannot broadcast input shape ", value_.shape(),
            " into final shape ", selection.shape);
    copy_.axes(selection.shape, selection.strides, strides.value_or(selection.strides));
    offset_ = selection.offset;
  }
  void writeTo(Tensor& whole) const { copy_.run(whole.dtype(), addressOf(whole, offset_), value_.data()); }

private:
  const Tensor& value_;
  StridedCopy copy_;
  int64_t offset_;
};

void updateTensor(KernelCall& call) {
  Assignment assignment(call, call.input(0));
  Tensor& result = call.setOutput(0, call.take(0));
  result.makeWritable();
  assignment.writeTo(result);
}

void updateVariable(KernelCall& call) {
  if (isUpdatedOnHost(call, Change::ReplacePart))
    return;
  const Tensor& whole = valueOfVariable(call.input(0));
  Assignment assignment(call, whole);
  assignment.writeTo(valueToUpdate(call.input(0), whole.dtype(), whole.shape()));
}

} // namespace

KernelTable slicingKernels() {
  static constexpr Kernel kTable[] = {
      {"Slice", slice},
      {"StridedSlice", stridedSlice},
      {"StridedSliceGrad", stridedSliceGrad},
      {"TensorStridedSliceUpdate", updateTensor},
      {"ResourceStridedSliceAssign", onVariable<updateVariable>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
