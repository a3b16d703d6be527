// Ops that pad a tensor, and ops that trade its spatial axes for batch or depth.
#include "Families.h"
#include "common/Inputs.h"
#include "indexing/Update.h"

#include <numeric>

namespace tensorspool::runtime {
namespace {

/// How much is added, or cut, at each end of each axis.
struct Margins {
  Margins() = default;
  Margins(const Tensor& matrix, int rank) {
    require(matrix.rank() == 2 && matrix.dim(1) == 2,
            "paddings must be a matrix with 2 columns: ", matrix.shape());
    require(matrix.dim(0) == rank, "The first dimension of paddings must be ", rank, ", but its shape is ",
            matrix.shape());
    for (int axis = 0; axis < rank; ++axis) {
      add(matrix.integer(2 * axis), matrix.integer(2 * axis + 1));
      require(before[axis] >= 0 && after[axis] >= 0, "Paddings must be non-negative: ", before[axis], " ",
              after[axis]);
    }
  }
  void add(int64_t front, int64_t back) {
    before.append(front);
    after.append(back);
  }
  /// The same margins on the axes that follow the batch axis of a tensor of this rank.
  Margins afterBatchAxis(int rank) const {
    Margins all;
    all.add(0, 0);
    all.before.append(before);
    all.after.append(after);
    while (all.before.rank() < rank)
      all.add(0, 0);
    return all;
  }
  Shape around(Shape shape) const {
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape[axis] = addDims(shape[axis], addDims(before[axis], after[axis]));
    return shape;
  }
  Shape within(Shape shape) const {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      shape[axis] -= addDims(before[axis], after[axis]);
      require(shape[axis] >= 0, "Cannot cut ", before[axis], " and ", after[axis], " elements from axis ",
              axis);
    }
    return shape;
  }
  int64_t offset(const Shape& strides) const {
    return std::inner_product(before.begin(), before.end(), strides.begin(), int64_t{0});
  }
  Shape before, after;
};

/// Without a `value`, pads with zeros.
Tensor padded(const Tensor& input, const Margins& margins, const Tensor* value = nullptr) {
  Shape shape = margins.around(input.shape()), strides = stridesOf(shape);
  if (shape == input.shape())
    return input;
  Tensor result = value ? filled(shape, *value) : Tensor::zeros(input.dtype(), shape);
  StridedCopy()
      .axes(input.shape(), strides, stridesOf(input.shape()))
      .run(input.dtype(), addressOf(result, margins.offset(strides)), input.data());
  return result;
}

void pad(KernelCall& call) {
  const Tensor& input = call.input(0);
  const Tensor* value = call.inputCount() > 2 ? &call.input(2) : nullptr;
  if (value) {
    requireRank(*value, 0, "constant_values");
    requireType(*value, input.dtype(), "constant_values");
  }
  call.setOutput(0, padded(input, Margins(call.input(1), input.rank()), value));
}

Tensor mirrored(const KernelCall& call, const Tensor& input, const Margins& margins) {
  int64_t skip = call.attribute<std::string>("mode") == "REFLECT";
  for (int axis = 0; axis < input.rank(); ++axis)
    require(std::max(margins.before[axis], margins.after[axis]) <= input.dim(axis) - skip,
            "paddings must be ", skip ? "less" : "no greater",
            " than the dimension size: ", margins.before[axis], ", ", margins.after[axis], " against ",
            input.dim(axis));
  Tensor result = padded(input, margins);
  Shape forwards = stridesOf(result.shape());
  for (int axis = 0; axis < input.rank(); ++axis) {
    auto reflect = [&](int64_t count, int64_t to, int64_t from) {
      Shape extents = result.shape(), backwards = forwards;
      extents[axis] = count;
      backwards[axis] = -forwards[axis];
      StridedCopy()
          .axes(extents, forwards, backwards)
          .run(result.dtype(), addressOf(result, to * forwards[axis]),
               addressOf(result, from * forwards[axis]));
    };
    int64_t begin = margins.before[axis], end = begin + input.dim(axis);
    reflect(begin, 0, 2 * begin - 1 + skip);
    reflect(margins.after[axis], end, end - 1 - skip);
  }
  return result;
}

void mirrorPad(KernelCall& call) {
  call.setOutput(0, mirrored(call, call.input(0), Margins(call.input(1), call.input(0).rank())));
}

void mirrorPadGrad(KernelCall& call) {
  const Tensor& gradient = call.input(0);
  Margins margins(call.input(1), gradient.rank());
  Tensor positions(DType::Int64, margins.within(gradient.shape()));
  std::iota(positions.data<int64_t>(), positions.data<int64_t>() + positions.size(), 0);
  Tensor sources = mirrored(call, positions, margins);
  Tensor& result = call.setOutput(0, Tensor::zeros(gradient.dtype(), positions.shape()));
  RowUpdate add(Update::Add, gradient.dtype(), 1);
  for (int64_t index = 0, count = sources.size(); index < count; ++index)
    add(result.data(), sources.data<int64_t>()[index], gradient.data(), index);
}

/// Of ops whose blocks cover the axes 1 to block.rank().
void requireBlockFits(const Tensor& input, const Shape& block) {
  requireRankAtLeast(input, block.rank() + 1, "input");
  for (int64_t dim : block)
    require(dim >= 1, "All values in block_shape must be positive, got value ", dim);
}

Tensor spaceToBatch(const Tensor& input, const Shape& block, const Tensor& paddings) {
  requireBlockFits(input, block);
  int count = block.rank();
  Tensor space = padded(input, Margins(paddings, count).afterBatchAxis(input.rank()));
  Shape own = stridesOf(space.shape()), shape = space.shape();
  shape[0] = multiplyDims(shape[0], block.size());
  for (int axis = 1; axis <= count; ++axis) {
    require(shape[axis] % block[axis - 1] == 0, "padded_shape[", axis - 1, "]=", shape[axis],
            " is not divisible by block_shape[", axis - 1, "]=", block[axis - 1]);
    shape[axis] /= block[axis - 1];
  }
  Shape strides = stridesOf(shape), blockStrides = stridesOf(block);
  StridedCopy copy;
  for (int axis = 1; axis <= count; ++axis)
    copy.axis(block[axis - 1], blockStrides[axis - 1] * space.dim(0) * strides[0], own[axis]);
  for (int axis = 0; axis < shape.rank(); ++axis)
    copy.axis(axis == 0 ? space.dim(0) : shape[axis], strides[axis],
              own[axis] * (axis >= 1 && axis <= count ? block[axis - 1] : 1));
  Tensor result(input.dtype(), shape);
  copy.run(input.dtype(), result.data(), space.data());
  return result;
}

Tensor batchToSpace(const Tensor& input, const Shape& block, const Tensor& crops) {
  requireBlockFits(input, block);
  int count = block.rank();
  Margins margins = Margins(crops, count).afterBatchAxis(input.rank());
  require(input.dim(0) % block.size() == 0, "Input batch dimension (", input.dim(0),
          ") is not divisible by product of block sizes (", block.size(), ")");
  Shape own = stridesOf(input.shape()), shape = input.shape();
  shape[0] /= block.size();
  for (int axis = 1; axis <= count; ++axis)
    shape[axis] = multiplyDims(shape[axis], block[axis - 1]);
  Shape strides = stridesOf(shape), blockStrides = stridesOf(block);
  StridedCopy copy;
  for (int axis = 1; axis <= count; ++axis)
    copy.axis(block[axis - 1], strides[axis], blockStrides[axis - 1] * shape[0] * own[0]);
  for (int axis = 0; axis < shape.rank(); ++axis)
    copy.axis(axis == 0 ? shape[0] : input.dim(axis),
              strides[axis] * (axis >= 1 && axis <= count ? block[axis - 1] : 1), own[axis]);
  Tensor space(input.dtype(), shape);
  copy.run(input.dtype(), space.data(), input.data());
  return selected(space, margins.within(shape), strides, margins.offset(strides));
}

int64_t blockSizeOf(const KernelCall& call) {
  requireRank(call.input(0), 4, "input");
  int64_t size = call.attribute<int64_t>("block_size");
  require(size > 1, "Block size should be > 1: ", size);
  return size;
}

template <auto Move>
void withBlockShape(KernelCall& call) {
  call.setOutput(0, Move(call.input(0), vectorIn(call.input(1), "block_shape"), call.input(2)));
}

template <auto Move>
void withBlockSize(KernelCall& call) {
  int64_t size = blockSizeOf(call);
  call.setOutput(0, Move(call.input(0), {size, size}, call.input(1)));
}

void spaceToDepth(KernelCall& call) {
  int64_t size = blockSizeOf(call);
  const Tensor& input = call.input(0);
  require(input.dim(1) % size == 0 && input.dim(2) % size == 0, "Image width ", input.dim(2), " and height ",
          input.dim(1), " should be divisible by block_size: ", size);
  int64_t height = input.dim(1) / size, width = input.dim(2) / size;
  Tensor blocks = input.view({input.dim(0), height, size, width, size, input.dim(3)});
  call.setOutput(0, transposed(blocks, {0, 1, 3, 2, 4, 5})
                        .view({input.dim(0), height, width, sizeOfAxes(blocks.shape(), 4, 6) * size}));
}

void depthToSpace(KernelCall& call) {
  int64_t size = blockSizeOf(call), area = multiplyDims(size, size);
  const Tensor& input = call.input(0);
  require(input.dim(3) % area == 0, "Input depth dimension ", input.dim(3),
          " should be divisible by: ", area);
  int64_t depth = input.dim(3) / area;
  Tensor blocks = input.view({input.dim(0), input.dim(1), input.dim(2), size, size, depth});
  call.setOutput(0, transposed(blocks, {0, 1, 3, 2, 4, 5})
                        .view({input.dim(0), input.dim(1) * size, input.dim(2) * size, depth}));
}

} // namespace

KernelTable paddingKernels() {
  static constexpr Kernel kTable[] = {
      {"Pad", pad},
      {"PadV2", pad},
      {"MirrorPad", mirrorPad},
      {"MirrorPadGrad", mirrorPadGrad},
      {"SpaceToBatchND", withBlockShape<spaceToBatch>},
      {"BatchToSpaceND", withBlockShape<batchToSpace>},
      {"SpaceToBatch", withBlockSize<spaceToBatch>},
      {"BatchToSpace", withBlockSize<batchToSpace>},
      {"SpaceToDepth", spaceToDepth, hasChannelsLast},
      {"DepthToSpace", depthToSpace, hasChannelsLast},
  };
  return kTable;
}

} // namespace tensorspool::runtime
