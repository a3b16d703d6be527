// Ops that make, measure and rearrange padded tensors.
#include "Lists.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

Int product(ArrayRef<Int> sizes) {
  Int total = 1;
  for (const Int& size : sizes)
    total = (total * size).within(0);
  return total;
}

Outcome shape(Step& at) {
  Items results;
  for (auto [index, operand] : llvm::enumerate(at.operands)) {
    ArrayRef<Int> sizes = operand.kind == Item::Tensor ? ArrayRef(operand.numbers) : ArrayRef<Int>();
    if (operand.kind == Item::Rows)
      sizes = operand.parts[0].numbers.front();
    if (operand.kind == Item::Foreign)
      refuse(kNoObjects);
    results.push_back(tensorOf(at.b, sizes, {std::ssize(sizes)}, at.resultType(index)));
  }
  return results;
}

/// The sizes that an op asks for, checked, and bounds for them.
std::pair<SmallVector<Int>, Dims> requestedShape(Step& at, SmallVector<Int> sizes) {
  Dims bounds;
  for (Int& size : sizes) {
    size = at.count(size, "Dimension {} must be >= 0");
    bounds.push_back(at.boundFor(size));
  }
  return {sizes, bounds};
}

Outcome fill(Step& at) {
  auto [sizes, bounds] = requestedShape(at, at.vector(0));
  at.check(at.in(1).rank() == 0, "The value to fill with must be a scalar");
  Value dims = at.b.convert(at.b.vector(bounds), at.in(0).dtype);
  return give(applyOp(at, {dims, at.in(1).data}, bounds, sizes));
}

Outcome broadcastTo(Step& at) {
  SmallVector<Int> sizes = at.vector(1);
  if (at.in(0).isStatic() && allKnown(sizes))
    return {};
  return give(broadcastItem(at, at.in(0), sizes));
}

Outcome range(Step& at) {
  Builder& b = at.b;
  if (!at.resultType().isSignlessInteger(32))
    return {};
  Int start = at.scalar(0), limit = at.scalar(1);
  int64_t delta = at.pin(at.scalar(2));
  if (start.known() && limit.known())
    return {};
  at.check(delta != 0, "Requires delta != 0");
  at.check(delta > 0 ? start <= limit : start >= limit,
           "Requires start <= limit when delta > 0, and start >= limit when delta < 0");
  auto [low, high] = delta > 0 ? std::pair(start, limit) : std::pair(limit, start);
  Int distance = high - low;
  if (high.high - low.low > INT32_MAX)
    at.refuseUnless(distance >= 0, "the distance between its ends does not fit in 32 bits");
  Int count = divideUp(distance.within(0), std::abs(delta));
  int64_t bound = at.boundFor(count);
  return give(Item::tensor(b.valueOf(start + b.iota(bound) * delta, {bound}), count));
}

/// The same data under sizes that differ only in axes of size 1. Nothing if they differ in more.
std::optional<Item> withUnitAxes(Builder& b, const Item& input, ArrayRef<Int> sizes) {
  Dims bounds;
  int axis = 0;
  for (const Int& size : sizes) {
    while (axis < input.rank() && input.numbers[axis].is(1))
      ++axis;
    if (!size.is(1) && (axis == input.rank() || !size.sameAs(input.numbers[axis])))
      return {};
    bounds.push_back(size.is(1) ? 1 : input.bounds[axis++]);
  }
  if (!product(ArrayRef(input.numbers).drop_front(axis)).is(1))
    return {};
  return Item::tensor(b.reshape(input.data, bounds), sizes);
}

/// The first axis that is not of size 1, if no other is padded. The elements are then a prefix of the data.
std::optional<size_t> onlyPaddedAxis(ArrayRef<Int> sizes) {
  const Int* first = llvm::find_if(sizes, [](const Int& size) { return !size.is(1); });
  return first != sizes.end() && allKnown({first + 1, sizes.end()}) ? std::optional(first - sizes.begin())
                                                                    : std::nullopt;
}

/// A reshape between any padded shapes, which moves each element by its place among the true ones.
Outcome rearrange(Step& at, SmallVector<Int> sizes) {
  Builder& b = at.b;
  const Item& input = at.in(0);
  Int total = product(input.numbers), given = 1;
  Int* free = llvm::find_if(sizes, [](const Int& size) { return size.is(-1); });
  for (const Int& size : sizes)
    if (&size != free) {
      if (size.low < 0)
        return {};
      given = (given * size).within(0);
    }
  int64_t held = typeOf(input.data).getNumElements();
  if (held == 0 || (free != sizes.end() && given.low == 0))
    return {};
  auto divide = [&](const Int& number, const Int& by) {
    return by.known()
               ? number / std::max<int64_t>(by.low, 1)
               : Int(&b,
                     b.apply("FloorDiv", {b.valueOf(number, number.value ? dimsOf(number.value) : Dims()),
                                          b.valueOf(max(by, 1))}),
                     0, number.high);
  };
  if (free != sizes.end())
    *free = divide(total, given);
  at.check(equal(product(sizes), total),
           "Input to reshape is a tensor with {} values, which the requested shape does not have", total);
  Dims bounds = llvm::map_to_vector<4>(sizes, [&](const Int& size) { return at.boundFor(size); });
  Int rest = 0;
  for (auto [axis, size] : llvm::enumerate(sizes))
    rest = rest * size + widened(b.iota(bounds[axis]), sizes.size() - 1 - axis);
  Int source = 0;
  int64_t stride = 1;
  for (int axis = input.rank() - 1; axis >= 0; stride *= input.bounds[axis--]) {
    Int next = axis > 0 ? divide(rest, input.numbers[axis]) : 0;
    source = source + (rest - next * input.numbers[axis]) * stride;
    rest = next;
  }
  return give(Item::tensor(b.take(b.reshape(input.data, {held}), 0, source, bounds), sizes));
}

Outcome reshape(Step& at) {
  Builder& b = at.b;
  const Item& input = at.in(0);
  SmallVector<Int> sizes = at.vector(1);
  if (input.isStatic() && allKnown(sizes)) {
    auto dims = llvm::map_to_vector(sizes, std::mem_fn(&Int::low));
    int64_t total = typeOf(input.data).getNumElements(), given = std::abs(llvm::product_of(dims));
    at.check(llvm::is_contained(dims, -1) ? given == 0 || total % given == 0 : total == given,
             "Input to reshape is a tensor with " + Twine(total) + " values, but the requested shape has " +
                 Twine(given));
  }
  if (input.isStatic())
    return {};
  if (std::optional<Item> same = withUnitAxes(b, input, sizes))
    return give(*same);
  std::optional<size_t> free = onlyPaddedAxis(sizes);
  if (!free || !onlyPaddedAxis(input.numbers) || (sizes[*free].known() && !sizes[*free].is(-1)))
    return allKnown(sizes) && !llvm::any_of(sizes, [](const Int& size) { return size.is(-1); })
               ? std::nullopt
               : rearrange(at, sizes);
  ArrayRef<Int> trailing = ArrayRef(sizes).drop_front(*free + 1);
  if (llvm::any_of(trailing, [](const Int& size) { return size.low <= 0; }))
    return {};
  int64_t row = product(trailing).low, held = typeOf(input.data).getNumElements();
  Int total = product(input.numbers), rows = total / row;
  at.check(equal(rows * row, total) && (equal(sizes[*free], -1) || equal(sizes[*free], rows)),
           "Input to reshape is a tensor with {} values, which the requested shape does not have", total);
  Dims bounds = llvm::map_to_vector<4>(sizes, std::mem_fn(&Int::low));
  bounds[*free] = held / row;
  sizes[*free] = rows;
  return give(
      Item::tensor(b.reshape(b.fit(b.reshape(input.data, {held}), 0, held / row * row), bounds), sizes));
}

Outcome expandDims(Step& at) {
  if (at.in(0).isStatic())
    return {};
  SmallVector<Int> sizes(at.in(0).numbers);
  sizes.insert(sizes.begin() + at.axis(at.pin(at.scalar(1)), sizes.size() + 1), 1);
  return give(*withUnitAxes(at.b, at.in(0), sizes));
}

Outcome squeeze(Step& at) {
  const Item& input = at.in(0);
  Integers axes = intsAttribute(at.op, "squeeze_dims");
  if (input.isStatic() || axes.empty())
    return {};
  SmallVector<Int> sizes;
  for (auto [axis, size] : llvm::enumerate(input.numbers))
    if (llvm::none_of(axes,
                      [&](int64_t given) { return at.axis(given, input.rank()) == static_cast<int>(axis); }))
      sizes.push_back(size);
  std::optional<Item> squeezed = withUnitAxes(at.b, input, sizes);
  return squeezed ? give(*squeezed) : std::nullopt;
}

Outcome transpose(Step& at) {
  const Item& input = at.in(0);
  if (input.isStatic())
    return {};
  Integers order = at.pinned(1);
  at.check(std::ssize(order) == input.rank(), "The permutation does not have the rank of the input");
  Dims bounds;
  SmallVector<Int> sizes;
  for (int64_t axis : order) {
    bounds.push_back(input.bounds[at.axis(axis, input.rank())]);
    sizes.push_back(input.numbers[at.axis(axis, input.rank())]);
  }
  return give(applyOp(at, {input.data, at.b.convert(at.b.vector(order), at.in(1).dtype)}, bounds, sizes));
}

/// The shape that the first `count` operands must share, but for one axis.
Item commonShape(Step& at, size_t count, int except = -1) {
  Item common = at.in(0);
  for (size_t index = 1; index < count; ++index) {
    const Item& other = at.in(index);
    at.check(other.rank() == common.rank(), "The ranks of all inputs must match");
    for (int axis = 0; axis < common.rank(); ++axis) {
      if (axis == except)
        continue;
      Int& size = common.numbers[axis];
      at.check(equal(size, other.numbers[axis]), "The shapes of all inputs must match");
      size = other.numbers[axis].known() ? other.numbers[axis] : size;
      common.bounds[axis] = size.known() ? size.low : std::min(common.bounds[axis], other.bounds[axis]);
    }
  }
  return common;
}

Outcome pack(Step& at) {
  Item common = commonShape(at, at.operands.size());
  auto data =
      llvm::map_to_vector(at.operands, [&](const Item& item) { return at.b.fit(item.data, common.bounds); });
  int axis = at.axis(intAttribute(at.op, "axis"), common.rank() + 1);
  common.bounds.insert(common.bounds.begin() + axis, data.size());
  common.numbers.insert(common.numbers.begin() + axis, std::ssize(data));
  return give(applyOp(at, data, common.bounds, common.numbers));
}

Outcome unpack(Step& at) {
  const Item& input = at.in(0);
  int axis = at.axis(intAttribute(at.op, "axis"), input.rank());
  int64_t count = at.op->getNumResults();
  at.check(equal(input.numbers[axis], count), "Cannot unpack an axis of size {} into " + Twine(count),
           input.numbers[axis]);
  if (input.isStatic())
    return {};
  SmallVector<Int> sizes(input.numbers);
  sizes.erase(sizes.begin() + axis);
  Items rows;
  for (int64_t index = 0; index < count; ++index)
    rows.push_back(Item::tensor(at.b.take(input.data, axis, index, {}), sizes));
  return rows;
}

Outcome concat(Step& at) {
  Builder& b = at.b;
  size_t count = at.operands.size() - 1;
  int axis = at.axis(at.pin(at.scalar(count)), at.in(0).rank());
  Item result = commonShape(at, count, axis);
  ArrayRef<Item> pieces = ArrayRef(at.operands).drop_back();
  if (llvm::all_of(pieces, std::mem_fn(&Item::isStatic)))
    return {};
  SmallVector<Int> starts{0};
  int64_t longest = 0;
  for (const Item& piece : pieces) {
    starts.push_back((starts.back() + piece.numbers[axis]).within(0));
    longest = std::max(longest, piece.bounds[axis]);
  }
  int64_t bound = at.boundFor(starts.back());
  // Each piece overwrites the padding of the one before. The spare room keeps an update from being moved.
  Dims dims = result.bounds;
  dims[axis] = bound + longest;
  Value data = b.blank(dims, result.dtype);
  for (auto [piece, start] : llvm::zip(pieces, starts)) {
    SmallVector<Int> corner(result.rank(), 0);
    corner[axis] = min(start, bound);
    dims[axis] = piece.bounds[axis];
    data = b.value("XlaDynamicUpdateSlice", data.getType(), {data, b.fit(piece.data, dims), b.pack(corner)});
  }
  result.numbers[axis] = starts.back();
  return give(Item::tensor(b.fit(data, axis, bound), result.numbers));
}

Outcome where(Step& at) {
  Builder& b = at.b;
  const Item& input = at.in(0);
  int64_t total = typeOf(input.data).getNumElements();
  if (total == 0 || input.rank() == 0)
    return {};
  Bool chosen = Bool(&b, b.elementwise("NotEqual", b.getI1Type(), {input.data, b.blank({}, input.dtype)})) &&
                inside(b, input);
  Int flags(&b, b.reshape(b.valueOf(select(chosen, 1, 0), input.bounds), {total}), 0, 1);
  Int rest = b.placesOf(flags, total);
  SmallVector<Value> columns;
  for (int64_t bound : llvm::reverse(input.bounds)) {
    Int next = std::ssize(columns) + 1 < input.rank() ? rest / bound : 0;
    columns.insert(columns.begin(), b.valueOf(rest - next * bound, {total}));
    rest = next;
  }
  return give(
      Item::tensor(b.convert(b.columns(columns), b.getI64Type()), {b.sum(flags, total), input.rank()}));
}

Outcome ensureShape(Step& at) {
  if (at.operands.front().kind != Item::Tensor)
    return at.operands;
  Item tensor = at.in(0);
  Partial wanted = Partial::attribute(at, "shape");
  at.check(wanted.fits(Partial::of(tensor)),
           "The shape of the tensor is not compatible with the expected shape");
  for (auto [size, given] : llvm::zip(tensor.numbers, wanted.dims))
    size = given.low >= 0 ? given : size;
  return give(tensor);
}

} // namespace

Item broadcastItem(Step& at, const Item& input, ArrayRef<Int> wanted) {
  Builder& b = at.b;
  auto [sizes, bounds] = requestedShape(at, SmallVector<Int>(wanted));
  at.check(input.rank() <= std::ssize(sizes), "The rank of the input is more than that of the shape");
  Value data = input.data;
  for (auto [axis, own] : llvm::enumerate(input.numbers)) {
    size_t to = axis + sizes.size() - input.rank();
    Bool stretches = equal(own, 1);
    at.check(stretches || equal(own, sizes[to]), "Incompatible shapes");
    if (stretches.is(false) || own.sameAs(sizes[to]))
      data = b.fit(data, axis, bounds[to]);
    else if (!own.is(1))
      data = b.take(data, axis, select(stretches, 0, b.iota(bounds[to])), {bounds[to]});
  }
  return Item::tensor(b.broadcast(data, bounds), sizes);
}

void addLayoutRules(Rules& rules) {
  rules["Const"] = [](Step& at) -> Outcome {
    DenseElementsAttr elements = constantOf(at.op->getResult(0));
    if (!elements || isa<DenseStringElementsAttr>(elements))
      return {};
    return give(Item::tensor(at.b.constant(elements)));
  };
  rules["Shape"] = rules["ShapeN"] = shape;
  rules["Size"] = [](Step& at) {
    return give(tensorOf(at.b, product(at.in(0).numbers), {}, at.resultType()));
  };
  rules["Rank"] = [](Step& at) { return give(tensorOf(at.b, Int(at.in(0).rank()), {}, at.resultType())); };
  rules["Fill"] = fill;
  rules["Empty"] = [](Step& at) {
    return give(broadcastItem(at, Item::tensor(at.b.blank({}, at.resultType())), at.vector(0)));
  };
  rules["BroadcastTo"] = broadcastTo;
  rules["Range"] = range;
  rules["Reshape"] = reshape;
  rules["ExpandDims"] = expandDims;
  rules["Squeeze"] = squeeze;
  rules["Transpose"] = transpose;
  rules["Pack"] = pack;
  rules["Unpack"] = unpack;
  rules["ConcatV2"] = concat;
  rules["Where"] = where;
  rules["EnsureShape"] = ensureShape;
}

} // namespace tensorspool::xla
