// Ops that gradients and sequence models apply to padded tensors, and that would otherwise need exact sizes.
#include "Step.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// The gradient of a broadcast.
Outcome sumToShape(Step& at) {
  Builder& b = at.b;
  Item gradient = at.in(0);
  SmallVector<Int> sizes = at.vector(1);
  int added = gradient.rank() - sizes.size();
  at.check(added >= 0, "Incompatible shapes");
  auto sumOver = [&](ArrayRef<int64_t> axes) {
    return b.reduce("Sum", masked(b, gradient, axes, "Sum"), axes);
  };
  Integers axes;
  for (int axis = 0; axis < gradient.rank(); ++axis)
    if (axis < added || sizes[axis - added].is(1))
      axes.push_back(axis);
  gradient.data = sumOver(axes);
  for (int64_t axis : axes)
    gradient.numbers[axis] = gradient.bounds[axis] = 1;

  for (int axis = added; axis < gradient.rank(); ++axis) {
    Int& size = sizes[axis - added] = sizes[axis - added].within(0);
    if (size.sameAs(gradient.numbers[axis]))
      continue;
    Bool wasStretched = equal(size, 1);
    at.check(wasStretched || equal(size, gradient.numbers[axis]), "Incompatible shapes");
    int64_t bound = size.known() ? size.low : std::max<int64_t>(gradient.bounds[axis], 1);
    Value kept = b.fit(gradient.data, axis, bound);
    gradient.data = wasStretched.is(false) ? kept : b.choose(wasStretched, sumOver(axis), kept);
    gradient.numbers[axis] = size;
    gradient.bounds[axis] = bound;
  }
  return give(Item::tensor(b.reshape(gradient.data, ArrayRef(gradient.bounds).drop_front(added)), sizes));
}

/// Where it only stretches axes of size 1.
Outcome tile(Step& at) {
  const Item& input = at.in(0);
  SmallVector<Int> sizes = at.vector(1);
  if (std::ssize(sizes) != input.rank() || (input.isStatic() && allKnown(sizes)))
    return {};
  for (auto [size, own] : llvm::zip(sizes, input.numbers)) {
    if (!size.is(1) && !own.is(1))
      return {};
    size = size * own;
  }
  return give(broadcastItem(at, input, sizes));
}

Outcome reverse(Step& at) {
  Item tensor = at.in(0);
  if (tensor.isStatic())
    return {};
  SmallVector<int> seen;
  for (int64_t given : at.pinned(1)) {
    std::optional<int> axis = normalAxis(given, tensor.rank());
    at.check(axis && !llvm::is_contained(seen, *axis), "Axis {} is out of range or repeated", given);
    int64_t bound = tensor.bounds[seen.emplace_back(axis.value_or(0))];
    tensor.data =
        at.b.take(tensor.data, seen.back(), tensor.numbers[seen.back()] - 1 - at.b.iota(bound), {bound});
  }
  return give(tensor);
}

/// Runs the op on an operand with its padding. The axes that it leaves alone are the first of each result,
/// but for `worked`, which must have none.
Outcome withPadding(Step& at, size_t operand, std::optional<int> worked) {
  Item input = at.in(operand);
  if (input.isStatic() || (worked && !input.numbers[*worked].known()))
    return {};
  at.operands[operand] = Item::tensor(input.data);
  Items results = passThrough(at, /*trustsTypes=*/false);
  for (Item& result : results)
    for (int axis = 0; axis < input.rank(); ++axis)
      if (axis != worked)
        result.numbers[axis] = input.numbers[axis];
  return results;
}

/// For an op that treats each row of its first operand by itself, as the layers of a network do.
Outcome byRows(Step& at) {
  const Item& input = at.in(0);
  if (input.isStatic() || !allKnown(ArrayRef(input.numbers).drop_front()))
    return {};
  Int rows = input.numbers[0];
  at.operands[0] = Item::tensor(input.data);
  Items results = passThrough(at, /*trustsTypes=*/false);
  for (Item& result : results)
    result.numbers[0] = rows;
  return results;
}

Outcome sparseCrossEntropy(Step& at) {
  const Item &logits = at.in(0), &labels = at.in(1);
  at.check(logits.rank() == 2 && labels.rank() == 1, "logits must be 2-D, and labels 1-D");
  at.check(equal(logits.numbers[0], labels.numbers[0]),
           "logits and labels must have the same first dimension");
  at.checkIndices(integersOf(at.b, labels), inside(at.b, labels), logits.numbers[1], "a set of classes");
  if (logits.numbers[1].known())
    at.operands[1] = Item::tensor(at.b.fit(labels.data, 0, logits.bounds[0]));
  return byRows(at);
}

Outcome crossEntropy(Step& at) {
  Item logits = at.in(0), labels = at.in(1);
  if (logits.rank() != 2 || labels.rank() != 2 || logits.isStatic() || !logits.numbers[1].known() ||
      !logits.numbers[1].sameAs(labels.numbers[1]))
    return {};
  Int rows = select(equal(logits.numbers[0], 1), labels.numbers[0], logits.numbers[0]);
  at.operands[0] = logits = broadcastItem(at, logits, {rows, logits.numbers[1]});
  at.operands[1] = Item::tensor(at.b.fit(broadcastItem(at, labels, logits.numbers).data, logits.bounds));
  return byRows(at);
}

Outcome pad(Step& at) {
  Builder& b = at.b;
  Item tensor = at.in(0);
  SmallVector<Int> margins = at.vector(1);
  if ((tensor.isStatic() && allKnown(margins)) || at.in(1).bounds != Dims{tensor.rank(), 2} ||
      (at.operands.size() > 2 && at.in(2).rank() > 0))
    return {};
  Value filling = at.operands.size() > 2 ? at.in(2).data : b.blank({}, tensor.dtype);
  for (auto [axis, size] : llvm::enumerate(tensor.numbers)) {
    Int before = at.count(margins[2 * axis], "Paddings must be non-negative, but one is {}");
    Int after = at.count(margins[2 * axis + 1], "Paddings must be non-negative, but one is {}");
    if (before.is(0) && after.is(0))
      continue;
    Int padded = at.count(before + size + after, "The padded size {} is too large");
    int64_t bound = at.boundFor(padded);
    Int from = b.iota(bound) - before;
    Value moved = b.take(tensor.data, axis, from, {bound});
    tensor.data = b.broadcast(
        b.choose(widened(from >= 0 && from < size, tensor.rank() - 1 - axis), moved, filling), dimsOf(moved));
    size = padded;
  }
  return give(Item::tensor(tensor.data, tensor.numbers));
}

Outcome split(Step& at) {
  size_t operand = tfName(at.op) == "Split" ? 1 : 0;
  if (at.in(operand).isStatic())
    return {};
  std::optional<int> axis = normalAxis(at.pin(at.scalar(operand == 1 ? 0 : 2)), at.in(operand).rank());
  return axis ? withPadding(at, operand, axis) : std::nullopt;
}

Outcome concatOffset(Step& at) {
  Items offsets;
  Int start = 0;
  int64_t given = at.pin(at.scalar(0));
  for (size_t index = 1; index < at.operands.size(); ++index) {
    SmallVector<Int> sizes = at.vector(index), corner(sizes.size(), 0);
    std::optional<int> axis = normalAxis(given, sizes.size());
    if (!axis)
      return {};
    corner[*axis] = std::exchange(start, start + sizes[*axis]);
    offsets.push_back(tensorOf(at.b, corner, {std::ssize(corner)}, at.resultType()));
  }
  return offsets;
}

Outcome biasGradient(Step& at) {
  const Item& input = at.in(0);
  if (input.isStatic() || input.rank() < 2 || stringAttribute(at.op, "data_format") == "NCHW")
    return {};
  auto axes = llvm::to_vector(llvm::seq<int64_t>(input.rank() - 1));
  Value sum = at.b.reduce("Sum", masked(at.b, input, axes, "Sum"), axes);
  return give(Item::tensor(at.b.reshape(sum, input.bounds.back()), input.numbers.back()));
}

} // namespace

void addPaddedRules(Rules& rules) {
  rules["_SumToShape"] = sumToShape;
  rules["Tile"] = tile;
  rules["Pad"] = rules["PadV2"] = pad;
  for (const char* name :
       {"Conv2D", "Conv3D", "DepthwiseConv2dNative", "MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D"})
    rules[name] = byRows;
  rules["SoftmaxCrossEntropyWithLogits"] = crossEntropy;
  rules["SparseSoftmaxCrossEntropyWithLogits"] = sparseCrossEntropy;
  rules["ReverseV2"] = reverse;
  rules["Split"] = rules["SplitV"] = split;
  rules["ConcatOffset"] = concatOffset;
  rules["BiasAddGrad"] = biasGradient;
  rules["TopKV2"] = [](Step& at) { return withPadding(at, 0, at.in(0).rank() - 1); };
  rules["OneHot"] = [](Step& at) {
    return intAttribute(at.op, "axis", -1) == -1 ? withPadding(at, 0, std::nullopt) : std::nullopt;
  };
}

} // namespace tensorspool::xla
