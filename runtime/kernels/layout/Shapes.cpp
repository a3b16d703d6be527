// Ops that report a shape, compute with shapes, or give the same elements another shape.
#include "Families.h"
#include "Layouts.h"
#include "common/Copy.h"
#include "common/Inputs.h"

namespace tensorspool::runtime {
namespace {

void shapes(KernelCall& call) {
  for (int index = 0; index < call.outputCount(); ++index)
    call.setOutput(index, integerVector(call.outputType(index), call.input(index).shape().dims()));
}

void size(KernelCall& call) { call.setOutput(0, integerScalar(call.outputType(0), call.input(0).size())); }

void rank(KernelCall& call) { call.setOutput(0, integerScalar(DType::Int32, call.input(0).rank())); }

void forwardAs(KernelCall& call, const Shape& shape) { call.setOutput(0, call.take(0).view(shape)); }

void forward(KernelCall& call) { call.setOutput(0, call.take(0)); }

void reshape(KernelCall& call) { forwardAs(call, reshaped(call.input(0).shape(), call.input(1))); }

void expandDims(KernelCall& call) {
  const Shape& shape = call.input(0).shape();
  require(call.input(1).size() == 1, "'dim' must be a tensor with a single value");
  int64_t axis = call.input(1).integer();
  require(axis >= -1 - shape.rank() && axis <= shape.rank(), "Tried to expand dim index ", axis,
          " for tensor with ", shape.rank(), " dimensions.");
  if (axis < 0)
    axis += shape.rank() + 1;
  forwardAs(call, shape.slice(0, axis).append(1).append(shape.from(axis)));
}

void squeeze(KernelCall& call) {
  const Shape& shape = call.input(0).shape();
  uint32_t named = 0;
  for (const Attribute& item : call.attribute<Attribute::List>("squeeze_dims")) {
    const auto* value = std::get_if<int64_t>(&item.value);
    require(value != nullptr, "The attribute 'squeeze_dims' is of the wrong type");
    require(*value >= -shape.rank() && *value < shape.rank(), "Tried to squeeze dim index ", *value,
            " for tensor with ", shape.rank(), " dimensions.");
    int axis = axisWithin(*value, shape.rank());
    require(shape[axis] == 1, "Can not squeeze dim[", axis, "], expected a dimension of 1, got ",
            shape[axis]);
    named |= 1U << axis;
  }
  Shape kept;
  for (int axis = 0; axis < shape.rank(); ++axis)
    if (named ? !(named >> axis & 1) : shape[axis] != 1)
      kept.append(shape[axis]);
  forwardAs(call, kept);
}

void ensureShape(KernelCall& call) {
  const auto& expected = call.attribute<Shape>("shape");
  require(compatible(call.input(0).shape(), expected), "Shape of tensor ", call.input(0).shape(),
          " is not compatible with expected shape ", expected, ".");
  forward(call);
}

void bitcast(KernelCall& call) {
  Tensor input = call.take(0);
  DType dtype = call.outputType(0);
  int64_t from = sizeOf(input.dtype()), to = sizeOf(dtype);
  require(!holdsObjects(input.dtype()) && !holdsObjects(dtype) && from > 0 && to > 0, "Cannot bitcast from ",
          input.dtype(), " to ", dtype);
  Shape shape = input.shape();
  if (from > to) {
    shape.append(from / to);
  } else if (from < to) {
    require(shape.rank() > 0 && shape[shape.rank() - 1] == to / from, "Cannot bitcast from ", input.dtype(),
            " to ", dtype, ": shape ", shape);
    shape = shape.slice(0, shape.rank() - 1);
  }
  if (reinterpret_cast<uintptr_t>(input.data()) % to != 0)
    input = input.clone();
  call.setOutput(0, Tensor(dtype, shape, Ref<Object>::share(input.owner()), input.data()));
}

/// Two shapes that broadcast together, padded with ones to one rank.
struct BroadcastPair {
  explicit BroadcastPair(const KernelCall& call) {
    Shape x = vectorIn(call.input(0), "In[0]"), y = vectorIn(call.input(1), "In[1]");
    for (int axis = -std::max(x.rank(), y.rank()); axis < 0; ++axis) {
      int64_t p = axis < -x.rank() ? 1 : x[x.rank() + axis], q = axis < -y.rank() ? 1 : y[y.rank() + axis];
      require(p == q || p == 1 || q == 1, "Incompatible shapes: ", x, " vs. ", y);
      first.append(p);
      second.append(q);
    }
    wereEqual = x == y;
  }
  Shape first, second;
  bool wereEqual;
};

void broadcastArgs(KernelCall& call) {
  BroadcastPair pair(call);
  Shape shape = pair.first;
  for (int axis = 0; axis < shape.rank(); ++axis)
    if (shape[axis] == 1)
      shape[axis] = pair.second[axis];
  call.setOutput(0, integerVector(call.outputType(0), shape.dims()));
}

void broadcastGradientArgs(KernelCall& call) {
  BroadcastPair pair(call);
  for (int side = 0; side < 2; ++side) {
    const Shape& shape = side == 0 ? pair.first : pair.second;
    Shape axes;
    for (int axis = 0; axis < shape.rank(); ++axis)
      if (shape[axis] == 1 && !pair.wereEqual)
        axes.append(axis);
    call.setOutput(side, integerVector(call.outputType(side), axes.dims()));
  }
}

void concatOffset(KernelCall& call) {
  Shape first = vectorIn(call.input(1), "input 0"), offset = first;
  int axis = axisWithin(scalarIn(call.input(0), "Concat dim tensor"), first.rank(), "the concat dim");
  for (int index = 0; index < offset.rank(); ++index)
    offset[index] = 0;
  for (int index = 0; index < call.outputCount(); ++index) {
    Shape shape = vectorIn(call.input(index + 1), "A shape"), expected = first;
    require(shape.rank() == first.rank(), "input ", index, " should contain ", first.rank(),
            " elements, but got ", shape.rank());
    expected[axis] = shape[axis];
    require(shape == expected, "All dimensions except ", axis, " must match. Input ", index, " has shape ",
            shape, " and doesn't match input 0 with shape ", first, ".");
    call.setOutput(index, integerVector(call.outputType(index), offset.dims()));
    offset[axis] += shape[axis];
  }
}

} // namespace

KernelTable shapeKernels() {
  static constexpr Kernel kTable[] = {
      {"Shape", shapes},
      {"ShapeN", shapes},
      {"Size", size},
      {"Rank", rank},
      {"Reshape", reshape},
      {"ExpandDims", expandDims},
      {"Squeeze", squeeze},
      {"EnsureShape", ensureShape},
      {"DeepCopy", forward},
      {"Bitcast", bitcast},
      {"BroadcastArgs", broadcastArgs},
      {"BroadcastGradientArgs", broadcastGradientArgs},
      {"ConcatOffset", concatOffset},
  };
  return kTable;
}

} // namespace tensorspool::runtime
