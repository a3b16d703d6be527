// Ops that move elements. Shapes are computed with these, so they also follow the elements of short vectors.
#include "Rules.h"
#include "tensorspool/Analysis/Slicing.h"

namespace tensorspool {

using runtime::Shape;

namespace {

using Element = std::optional<int64_t>;

Element elementAt(const Fact& fact, int64_t index) {
  return index >= 0 && index < std::ssize(fact.integers) ? fact.integers[index] : std::nullopt;
}

Shape inserted(const Shape& shape, int axis, int64_t dim) {
  return joined(joined(shape.slice(0, axis), {dim}), shape.from(axis));
}

Fact factOfDims(const Shape& dims) {
  Fact fact = Fact::ofShape({dims.rank()});
  for (int64_t dim : dims)
    fact.integers.push_back(dim < 0 || dim > INT32_MAX ? Element() : dim);
  fact.isShape = true;
  return fact;
}

/// The same elements under another shape.
void giveReshaped(Inference& at, const Shape& shape) {
  at.give(shape);
  if (elementCount(shape) == std::ssize(at.in(0).integers))
    at.out[0].integers = at.in(0).integers;
}

/// The elements of all but the last `skipped` operands, one after another.
void giveJoinedIntegers(Inference& at, size_t skipped) {
  if (const Shape& shape = at.out[0].shape; shape.rank() != 1 || shape[0] < 0 || shape[0] > runtime::kMaxRank)
    return;
  for (const Fact* operand : llvm::drop_end(at.operands, skipped))
    for (int64_t index = 0; index < elementCount(operand->shape); ++index)
      at.out[0].integers.push_back(elementAt(*operand, index));
  if (std::ssize(at.out[0].integers) != at.out[0].shape[0])
    at.out[0].integers.clear();
}

void reshape(Inference& at) {
  Shape shape = at.shapeIn(1);
  int64_t total = elementCount(at.shape(0));
  if (llvm::count(shape, -1) == 1 && total >= 0) {
    int axis = llvm::find(shape, -1) - shape.begin();
    shape[axis] = 1;
    int64_t rest = elementCount(shape);
    shape[axis] = rest > 0 ? total / rest : -1;
  }
  // A constant result would hide the error of a size that only the run knows.
  if (at.integers(1))
    giveReshaped(at, shape);
  else
    at.give(shape);
}

void squeeze(Inference& at) {
  const Shape& input = at.shape(0);
  Integers axes = intsAttribute(at.op, "squeeze_dims");
  if (!input.hasRank() || (axes.empty() && !input.isFull()))
    return;
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis)
    if (axes.empty() ? input[axis] != 1
                     : !llvm::is_contained(axes, axis) && !llvm::is_contained(axes, axis - input.rank()))
      shape.append(input[axis]);
  giveReshaped(at, shape);
}

void pack(Inference& at) {
  Shape item = Shape::unranked();
  for (const Fact* operand : at.operands)
    item = refined(item, operand->shape);
  if (auto axis = normalAxis(intAttribute(at.op, "axis"), item.rank() + 1))
    at.give(inserted(item, *axis, at.operands.size()));
  giveJoinedIntegers(at, 0);
}

void unpack(Inference& at) {
  const Shape& input = at.shape(0);
  std::optional<int> axis = normalAxis(intAttribute(at.op, "axis"), input.rank());
  if (!axis)
    return;
  for (auto [index, fact] : llvm::enumerate(at.out)) {
    fact = Fact::ofShape(joined(input.slice(0, *axis), input.from(*axis + 1)));
    if (input.rank() == 1 && input[0] == std::ssize(at.out))
      fact.integers = {elementAt(at.in(0), index)};
  }
}

void concat(Inference& at) {
  if (at.operands.size() < 2)
    return;
  int rank = -1;
  for (const Fact* operand : llvm::drop_end(at.operands))
    rank = std::max(rank, operand->shape.rank());
  Shape shape = unknownDims(rank);
  std::optional<int> axis = at.axis(at.operands.size() - 1, rank);
  if (!axis)
    return at.give(rank > 0 ? shape : Shape::unranked());
  int64_t total = 0;
  for (const Fact* operand : llvm::drop_end(at.operands)) {
    Shape part = operand->shape.rank() == rank ? operand->shape : unknownDims(rank);
    if (total < 0 || part[*axis] < 0 || llvm::AddOverflow(total, part[*axis], total))
      total = -1;
    part[*axis] = -1;
    shape = refined(shape, part);
  }
  if (shape.rank() != rank)
    return;
  shape[*axis] = total;
  at.give(shape);
  giveJoinedIntegers(at, 1);
}

void split(Inference& at) {
  bool even = is(at.op, Op::Split);
  Shape shape = at.shape(even ? 1 : 0);
  std::optional<int> axis = at.axis(even ? 0 : 2, shape.rank());
  if (!axis)
    return llvm::fill(at.out, Fact::ofShape(unknownDims(shape.rank())));
  int64_t total = shape[*axis];
  std::optional<Integers> sizes = at.integers(1);
  for (auto [index, fact] : llvm::enumerate(at.out)) {
    int64_t size =
        even ? (total < 0 ? -1 : total / std::ssize(at.out)) : elementAt(at.in(1), index).value_or(-1);
    if (!even && size == -1 && sizes && total >= 0)
      size = total - llvm::sum_of(*sizes) - 1;
    shape[*axis] = std::max<int64_t>(size, -1);
    fact = Fact::ofShape(shape);
  }
}

void stridedSlice(Inference& at) {
  const Shape& input = at.shape(0);
  std::optional<Integers> strides = at.integers(3);
  auto steps = strides ? sliceSteps(at.op, input.rank(), *strides) : std::nullopt;
  if (!steps)
    return;
  Shape shape;
  int axis = 0;
  Element first;
  int64_t stride = 1;
  for (const SliceStep& step : *steps) {
    if (step.kind == SliceStep::NewAxis) {
      shape.append(1);
      continue;
    }
    int64_t dim = input[axis++];
    stride = step.stride;
    auto bound = [&](int operand, int position, bool low) -> Element {
      int64_t least = stride > 0 ? 0 : -1, most = dim + least;
      Element value = position < 0 ? Element(low ? -dim - 1 : dim) : elementAt(at.in(operand), position);
      return value && dim >= 0 ? Element(std::clamp(*value < 0 ? *value + dim : *value, least, most))
                               : Element();
    };
    if (step.kind == SliceStep::Index) {
      first = elementAt(at.in(1), step.begin);
      first = first && *first < 0 ? *first + dim : first;
      continue;
    }
    first = bound(1, step.begin, stride > 0);
    Element last = bound(2, step.end, stride < 0);
    shape.append(first && last ? std::max<int64_t>(llvm::divideCeilSigned(*last - *first, stride), 0) : -1);
  }
  at.give(shape);
  if (input.rank() == 1 && first && !at.in(0).integers.empty())
    for (int64_t index = 0; index < elementCount(shape); ++index)
      at.out[0].integers.push_back(elementAt(at.in(0), *first + index * stride));
}

void slice(Inference& at) {
  const Shape& input = at.shape(0);
  Shape shape = unknownDims(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis) {
    Element begin = elementAt(at.in(1), axis), size = elementAt(at.in(2), axis);
    if (size == -1 && begin && *begin >= 0 && input[axis] >= 0)
      size = input[axis] - *begin;
    shape[axis] = std::max<int64_t>(size.value_or(-1), -1);
  }
  at.give(shape);
}

void transpose(Inference& at) {
  const Shape& input = at.shape(0);
  Shape shape = unknownDims(input.rank());
  for (int axis = 0; axis < input.rank(); ++axis)
    if (Element from = elementAt(at.in(1), axis); from && *from >= 0 && *from < input.rank())
      shape[axis] = input[*from];
  at.give(shape);
}

void gather(Inference& at) {
  const Shape &input = at.shape(0), &indices = at.shape(1);
  std::optional<int> axis = at.axis(2, input.rank());
  int64_t batch = intAttribute(at.op, "batch_dims");
  if (!axis || batch < 0 || batch > indices.rank() || (batch > 0 && *axis == 0))
    return;
  at.give(joined(joined(input.slice(0, *axis), indices.from(batch)), input.from(*axis + 1)));
  if (std::optional<Integers> picks = at.integers(1); picks && input.rank() == 1)
    for (int64_t pick : *picks)
      at.out[0].integers.push_back(elementAt(at.in(0), pick));
}

void gatherFromVariable(Inference& at) {
  const Contents* variable = at.in(0).contents.get();
  if (variable && variable->item.shape.rank() > 0 && intAttribute(at.op, "batch_dims") == 0)
    at.give(joined(at.shape(1), variable->item.shape.from(1)));
}

void gatherNd(Inference& at) {
  const Shape &input = at.shape(0), &indices = at.shape(1);
  if (int last = indices.rank() - 1; last >= 0 && indices[last] >= 0 && indices[last] <= input.rank())
    at.give(joined(indices.slice(0, last), input.from(indices[last])));
}

void tile(Inference& at) {
  Shape shape = at.shape(0);
  for (int axis = 0; axis < shape.rank(); ++axis)
    shape[axis] = elementCount({shape[axis], elementAt(at.in(1), axis).value_or(-1)});
  at.give(shape);
}

void pad(Inference& at) {
  Shape shape = at.shape(0);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Element low = elementAt(at.in(1), 2 * axis), high = elementAt(at.in(1), 2 * axis + 1);
    bool known = shape[axis] >= 0 && low && high && llvm::isUInt<32>(*low) && llvm::isUInt<32>(*high);
    shape[axis] = known ? shape[axis] + *low + *high : -1;
  }
  at.give(shape);
}

/// The length of a short range of constant floats, as its kernel rounds it; -1 for any other.
int64_t lengthOfFloatRange(const Inference& at) {
  constexpr double kLongest = 1 << 20;
  std::vector<runtime::Tensor> bounds;
  llvm::SmallVector<double> numbers;
  for (const Fact* operand : at.operands) {
    const runtime::Tensor& bound = bounds.emplace_back(operand->constant);
    if (!bound.hasValue() || bound.size() != 1 ||
        (bound.dtype() != runtime::DType::Float32 && bound.dtype() != runtime::DType::Float64))
      return -1;
    numbers.push_back(bound.dtype() == runtime::DType::Float32 ? *bound.data<float>()
                                                               : *bound.data<double>());
  }
  bool isShort = numbers.size() == 3 && std::abs((numbers[1] - numbers[0]) / numbers[2]) < kLongest;
  auto results = isShort ? runKernel(at.op, bounds) : std::nullopt;
  return results ? results->front().size() : -1;
}

void range(Inference& at) {
  if (isFloating(dtypeOf(at.op->getResult(0))))
    return at.give({lengthOfFloatRange(at)});
  Element start = at.integer(0), limit = at.integer(1), delta = at.integer(2);
  bool known = start && limit && delta && *delta != 0 && llvm::isInt<32>(*start) && llvm::isInt<32>(*limit);
  at.give({known ? std::max<int64_t>(llvm::divideCeilSigned(*limit - *start, *delta), -1) : -1});
}

void oneHot(Inference& at) {
  if (auto axis = normalAxis(intAttribute(at.op, "axis", -1), at.shape(0).rank() + 1))
    at.give(inserted(at.shape(0), *axis, std::max<int64_t>(at.integer(1).value_or(-1), -1)));
}

} // namespace

void addLayoutRules(Rules& rules) {
  rules["XlaDynamicSlice"] = [](Inference& at) { at.give(at.shapeIn(2)); };
  rules["Shape"] = rules["ShapeN"] = [](Inference& at) {
    for (auto [index, fact] : llvm::enumerate(at.out))
      fact = factOfDims(at.shape(index));
    if (at.shape(0).rank() == 0)
      at.out[0].constant = runtime::Tensor(dtypeOf(at.op->getResult(0)), {0});
  };
  rules["Size"] = rules["Rank"] = [](Inference& at) {
    at.give({});
    int64_t value = is(at.op, Op::Size) ? elementCount(at.shape(0)) : at.shape(0).rank();
    if (value >= 0 && value <= INT32_MAX)
      at.out[0].integers = {value};
  };
  rules["Reshape"] = reshape;
  rules["ExpandDims"] = [](Inference& at) {
    if (std::optional<int> axis = at.axis(1, at.shape(0).rank() + 1))
      giveReshaped(at, inserted(at.shape(0), *axis, 1));
  };
  rules["Squeeze"] = squeeze;
  rules["Pack"] = pack;
  rules["Unpack"] = unpack;
  rules["ConcatV2"] = concat;
  rules["Split"] = rules["SplitV"] = split;
  rules["StridedSlice"] = stridedSlice;
  rules["Slice"] = slice;
  rules["Transpose"] = rules["ConjugateTranspose"] = transpose;
  rules["GatherV2"] = gather;
  rules["ResourceGather"] = gatherFromVariable;
  rules["GatherNd"] = gatherNd;
  rules["Tile"] = tile;
  rules["Pad"] = rules["PadV2"] = rules["MirrorPad"] = pad;
  rules["Range"] = range;
  rules["OneHot"] = oneHot;
  rules["BroadcastTo"] = [](Inference& at) { at.give(at.shapeIn(1)); };
  rules["ScatterNd"] = [](Inference& at) { at.give(at.shapeIn(2)); };
  rules["EnsureShape"] = [](Inference& at) { at.give(refined(at.shape(0), shapeAttribute(at.op, "shape"))); };
  rules["ConcatOffset"] = [](Inference& at) { llvm::fill(at.out, Fact::ofShape(at.shape(1))); };
}

} // namespace tensorspool
