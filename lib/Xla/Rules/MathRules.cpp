// Arithmetic on padded tensors. The padding is free to hold anything, so it is masked where it would count.
#include "Lists.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

bool allStatic(Step& at) {
  return llvm::all_of(at.operands,
                      [](const Item& item) { return item.kind == Item::Tensor && item.isStatic(); });
}

Int broadcastSizes(Step& at, const Int& a, const Int& b) {
  if (a.is(1) || b.is(1) || a.sameAs(b))
    return a.is(1) ? b : a;
  at.check(equal(a, b) || equal(a, 1) || equal(b, 1), "Incompatible shapes");
  return a.known() ? a : b.known() ? b : select(equal(a, 1), b, a);
}

/// Checks a divisor or an exponent.
void checkIntegers(Step& at) {
  StringRef name = tfName(at.op);
  bool divides =
      llvm::is_contained({"Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"}, name);
  if (divides ? !at.in(1).dtype.isInteger() : name != "Pow" || !at.in(1).dtype.isSignlessInteger())
    return;
  Bool isUsed = inside(at.b, at.in(1));
  for (const Int& size : at.in(0).numbers)
    isUsed = isUsed && size > 0;
  Int numbers = integersOf(at.b, at.in(1));
  if (divides)
    at.check(!isUsed || !equal(numbers, 0), "Integer division by zero");
  else
    at.check(!isUsed || numbers >= 0, "Integers to negative integer powers are not allowed");
}

/// What a reduction can add to its input without changing its result.
Value identityOf(Builder& b, StringRef name, Type dtype) {
  auto type = RankedTensorType::get({}, dtype);
  bool least = llvm::is_contained({"Max", "ArgMax", "Softmax", "LogSoftmax"}, name);
  if (!least && name != "Min" && name != "ArgMin")
    return b.convert(b.scalar(llvm::is_contained({"Prod", "Cumprod", "All"}, name)), dtype);
  if (auto real = dyn_cast<FloatType>(dtype))
    return b.constant(DenseElementsAttr::get(type, APFloat::getInf(real.getFloatSemantics(), least)));
  unsigned bits = dtype.getIntOrFloatBitWidth();
  if (dtype.isUnsignedInteger() || bits == 1)
    return b.constant(
        DenseElementsAttr::get(type, least ? APInt::getMinValue(bits) : APInt::getMaxValue(bits)));
  return b.constant(
      DenseElementsAttr::get(type, least ? APInt::getSignedMinValue(bits) : APInt::getSignedMaxValue(bits)));
}

Integers axesIn(Step& at, size_t operand) {
  Integers axes = at.pinned(operand);
  for (int64_t& axis : axes)
    axis = at.axis(axis, at.in(0).rank(), "Invalid reduction dimension {}");
  return axes;
}

Outcome reduction(Step& at) {
  Builder& b = at.b;
  const Item& input = at.in(0);
  StringRef name = tfName(at.op);
  if (input.isStatic() || (name == "Mean" && input.dtype.isInteger()))
    return {};
  Integers axes = axesIn(at, 1);
  Dims bounds;
  SmallVector<Int> sizes;
  Int count = 1;
  for (int axis = 0; axis < input.rank(); ++axis) {
    bool reduced = llvm::is_contained(axes, axis);
    count = reduced ? count * input.numbers[axis] : count;
    if (!reduced || boolAttribute(at.op, "keep_dims")) {
      bounds.push_back(reduced ? 1 : input.bounds[axis]);
      sizes.push_back(reduced ? 1 : input.numbers[axis]);
    }
  }
  bool findsIndex = name.starts_with("Arg");
  if (findsIndex)
    at.check(count > 0, "The reduction axis is empty");
  Value data = masked(b, input, axes, name);
  Value along = b.convert(findsIndex ? b.scalar(axes[0]) : b.vector(axes), at.in(1).dtype);
  if (name != "Mean")
    return give(applyOp(at, {data, along}, bounds, sizes));
  Value sum = b.shaped("Sum", bounds, input.dtype, {data, along},
                       b.getNamedAttr("keep_dims", b.getBoolAttr(boolAttribute(at.op, "keep_dims"))));
  return give(Item::tensor(
      b.elementwise("RealDiv", input.dtype, {sum, b.convert(b.valueOf(count), input.dtype)}), sizes));
}

Outcome alongOneAxis(Step& at) {
  const Item& input = at.in(0);
  if (input.isStatic())
    return {};
  bool hasAxis = at.operands.size() > 1;
  Integers axes = hasAxis ? axesIn(at, 1) : Integers{input.rank() - 1};
  SmallVector<Value> data{masked(at.b, input, axes, tfName(at.op))};
  if (hasAxis)
    data.push_back(at.b.convert(at.b.scalar(axes[0]), at.in(1).dtype));
  return give(applyOp(at, data, input.bounds, input.numbers));
}

/// A product in the notation of einsum, without ellipses.
Outcome contract(Step& at, ArrayRef<std::string> inputs, StringRef output) {
  std::map<char, std::pair<Int, int64_t>> axes;
  for (auto [labels, operand] : llvm::zip(inputs, at.operands)) {
    if (std::ssize(labels) != operand.rank())
      return {};
    for (auto [label, size, bound] : llvm::zip(labels, operand.numbers, operand.bounds)) {
      auto& [known, least] = axes.try_emplace(label, size, bound).first->second;
      at.check(equal(known, size), "The sizes of the operands of a product are incompatible");
      known = size.known() ? size : known;
      least = known.known() ? known.low : std::min(least, bound);
    }
  }
  auto shapeFor = [&](StringRef labels, Item& tensor) {
    tensor.numbers = llvm::map_to_vector(labels, [&](char label) { return axes[label].first; });
    tensor.bounds = llvm::map_to_vector<4>(labels, [&](char label) { return axes[label].second; });
  };
  SmallVector<Value> data;
  for (auto [labels, given] : llvm::zip(inputs, at.operands)) {
    Item operand = given;
    shapeFor(labels, operand);
    operand.data = at.b.fit(operand.data, operand.bounds);
    auto summed = llvm::filter_to_vector(llvm::seq<int64_t>(labels.size()),
                                         [&](int64_t axis) { return !output.contains(labels[axis]); });
    data.push_back(masked(at.b, operand, summed, "Sum"));
  }
  Item result;
  shapeFor(output, result);
  return give(applyOp(at, data, result.bounds, result.numbers));
}

Outcome einsum(Step& at) {
  StringRef equation = stringAttribute(at.op, "equation");
  if (allStatic(at) || equation.contains('.'))
    return {};
  auto [inputs, output] = equation.split("->");
  return contract(at,
                  llvm::to_vector_of<std::string>(
                      llvm::map_range(llvm::split(inputs, ','), std::mem_fn(&StringRef::str))),
                  output);
}

Outcome matMul(Step& at) {
  const Item &left = at.in(0), &right = at.in(1);
  if (allStatic(at) || left.rank() < 2 || right.rank() < 2)
    return {};
  StringRef batch = StringRef("ABCDEFGHIJK").take_front(std::max(left.rank(), right.rank()) - 2);
  // A batch that may be broadcast needs its size.
  for (int axis = 3; axis <= std::min(left.rank(), right.rank()); ++axis)
    if (!left.numbers[left.rank() - axis].sameAs(right.numbers[right.rank() - axis]))
      return {};
  bool flipLeft = boolAttribute(at.op, "transpose_a") || boolAttribute(at.op, "adj_x");
  bool flipRight = boolAttribute(at.op, "transpose_b") || boolAttribute(at.op, "adj_y");
  return contract(at,
                  {(batch.take_back(left.rank() - 2) + (flipLeft ? "ki" : "ik")).str(),
                   (batch.take_back(right.rank() - 2) + (flipRight ? "jk" : "kj")).str()},
                  (batch + "ij").str());
}

Outcome sum(Step& at) {
  if (allStatic(at))
    return {};
  Item total;
  for (const Item& operand : at.operands)
    total = sumItems(at, total, operand);
  return give(total);
}

} // namespace

Value masked(Builder& b, const Item& tensor, ArrayRef<int64_t> axes, StringRef reduction) {
  Bool keep = true;
  for (int64_t axis : axes)
    if (!tensor.numbers[axis].is(tensor.bounds[axis]))
      keep = keep && insideAlong(b, tensor, axis);
  return keep.is(true) ? tensor.data
                       : b.broadcast(b.choose(keep, tensor.data, identityOf(b, reduction, tensor.dtype)),
                                     tensor.bounds);
}

Outcome rewriteElementwise(Step& at) {
  Builder& b = at.b;
  if (!boolAttribute(at.op, "incompatible_shape_error", true) && at.in(0).rank() > 0 && at.in(1).rank() > 0)
    return {};
  if (tfName(at.op).ends_with("Grad") && at.in(0).rank() == at.in(1).rank())
    at.check(Partial::of(at.in(0)).fits(Partial::of(at.in(1))), "Inputs must have the same shape");
  int rank = 0;
  for (size_t index = 0; index < at.operands.size(); ++index)
    rank = std::max(rank, at.in(index).rank());
  SmallVector<Int> sizes(rank, 1);
  Dims bounds(rank, 0);
  for (const Item& operand : at.operands)
    for (auto [size, bound, own, ownBound] :
         llvm::zip(llvm::reverse(sizes), llvm::reverse(bounds), llvm::reverse(operand.numbers),
                   llvm::reverse(operand.bounds))) {
      size = broadcastSizes(at, size, own);
      bound = size.known() ? size.low : std::max(bound, ownBound);
    }
  checkIntegers(at);

  SmallVector<Value> data;
  for (const Item& operand : at.operands) {
    Value& aligned = data.emplace_back(operand.data);
    for (auto [axis, own] : llvm::enumerate(operand.numbers)) {
      size_t to = axis + rank - operand.rank();
      if (own.is(1))
        continue;
      Bool stretches = own.sameAs(sizes[to]) ? false : equal(own, 1);
      aligned = b.fit(aligned, axis, bounds[to]);
      if (bounds[to] > 1 && !stretches.is(false))
        aligned = b.choose(stretches, b.fit(aligned, axis, 1), aligned);
    }
  }
  return give(applyOp(at, data, bounds, sizes));
}

void addMathRules(Rules& rules) {
  for (const char* name : {"Sum", "Mean", "Prod", "Max", "Min", "All", "Any", "ArgMax", "ArgMin"})
    rules[name] = reduction;
  for (const char* name : {"Softmax", "LogSoftmax", "Cumsum", "Cumprod"})
    rules[name] = alongOneAxis;
  for (const char* name : {"MatMul", "BatchMatMulV2", "BatchMatMulV3"})
    rules[name] = matMul;
  rules["Einsum"] = einsum;
  rules["AddN"] = sum;
  rules["ZerosLike"] = [](Step& at) { return give(zerosLike(at.b, at.operands.front())); };
  rules["OnesLike"] = rewriteElementwise;
  rules["BiasAdd"] = [](Step& at) -> Outcome {
    const Item& input = at.in(0);
    if (input.isStatic() || !input.numbers.back().known() || stringAttribute(at.op, "data_format") == "NCHW")
      return {};
    return give(applyOp(at, {input.data, at.pinShape(at.in(1)).data}, input.bounds, input.numbers));
  };
}

} // namespace tensorspool::xla
