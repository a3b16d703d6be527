// From slots to tensors and back.
#include "Lists.h"

#include <numeric>

using namespace mlir;

namespace tensorspool::xla {
namespace {

constexpr StringLiteral kUnknownShape =
    "The element shape is not fully defined, and no element is set to complete it";

/// A partial shape, completed from the slots that are set.
struct Completion {
  Completion(Step& at, const Slots& slots, const Partial& shape) {
    Builder& b = at.b;
    Bool present = slots.active(b) && slots.isSet();
    Bool anySet = slots.isSet().is(true) ? slots.count > 0 : any(present);
    rows = slots.maybe.part(0);
    if (rows && rows.kind != Item::Tensor)
      refuse("it makes a tensor of lists");
    Bool sameRank = shape.rank < 0 || equal(shape.rank, rows.rank());
    if (!rows || sameRank.is(false)) {
      rows = {};
      agreeOnRank = !anySet;
      int64_t rank = at.pin(shape.rank);
      hasRank = rank >= 0;
      for (int axis = 0; axis < rank; ++axis)
        axes.push_back({shape.dim(axis).within(0), shape.dim(axis) >= 0, true});
      return;
    }
    at.refuseUnless(sameRank, "one array holds tensors of different ranks");
    hasRank = shape.rank >= 0 || anySet;
    for (auto [axis, size] : llvm::enumerate(rows.numbers)) {
      Int given = shape.dim(axis), common = size.known() ? size : largest(select(present, size, 0));
      Int dim = select(given >= 0, given.within(0), common);
      axes.push_back({dim, given >= 0 || anySet, all(!present || equal(size, dim))});
    }
  }

  Bool isKnown(size_t from = 0) const {
    return std::accumulate(axes.begin() + from, axes.end(), hasRank,
                           [](Bool a, const Axis& axis) { return a && axis.known; });
  }
  Bool agree(size_t from = 0) const {
    return std::accumulate(axes.begin() + from, axes.end(), agreeOnRank,
                           [](Bool a, const Axis& axis) { return a && axis.agree; });
  }
  SmallVector<Int> sizes() const { return llvm::map_to_vector(axes, std::mem_fn(&Axis::size)); }
  Dims bounds(Step& at, const Partial& shape) const {
    Dims dims;
    for (auto [axis, one] : llvm::enumerate(axes)) {
      int64_t held = rows ? rows.bounds[axis] : 0;
      dims.push_back(one.size.known() ? one.size.low : at.boundFor(shape.dim(axis), held));
    }
    return dims;
  }
  /// The data of all slots, within these bounds.
  Value data(Builder& b, const Slots& slots, Type dtype, ArrayRef<int64_t> dims) const {
    return rows ? b.fit(rows.data, dims) : b.blank(concatenated(slots.bound, dims), dtype);
  }

  struct Axis {
    Int size;
    Bool known, agree;
  };
  Item rows;
  SmallVector<Axis> axes;
  Bool hasRank = true, agreeOnRank = true;
};

} // namespace

Item readSlot(Step& at, const Item& slot, Type dtype, const Partial& shape, const Slots* others) {
  Builder& b = at.b;
  Bool isSet = equal(slot.number(0), 1);
  Item item = slot.part(0);
  if (tf::dtypeOf(dtype) == runtime::DType::Variant)
    at.refuseUnless(isSet, "it reads an unwritten element of a list of lists");
  if (isSet.is(true) || tf::dtypeOf(dtype) == runtime::DType::Variant)
    return item;

  Slots none{{}, 1, 0};
  Completion completion(at, others ? *others : none, shape);
  Bool hasShape = shape.isFull() || (completion.isKnown() && completion.agree());
  at.check(isSet || hasShape, kUnsetRead);
  if (hasShape.is(false))
    return item;
  SmallVector<Int> sizes = completion.sizes();
  item.elements.clear();
  if (item && llvm::equal(item.numbers, sizes, std::mem_fn(&Int::sameAs)))
    return item;
  return choose(b, isSet, item, Item::tensor(b.blank(completion.bounds(at, shape), dtype), sizes));
}

Partial List::shapeOfItems(Step& at, bool identical) {
  if (!identical || !slots().part(0))
    return declared();
  Completion completion(at, all(), declared());
  at.check(completion.isKnown(), kUnknownShape);
  return {std::ssize(completion.axes), completion.sizes()};
}

Bool fitsAll(Step& at, const Slots& slots, const Partial& shape) {
  return Completion(at, slots, shape).agree();
}

Item stackSlots(Step& at, const Slots& slots, Type dtype, const Partial& shape) {
  if (tf::dtypeOf(dtype) == runtime::DType::Variant)
    refuse("it makes a tensor of lists");
  Completion completion(at, slots, shape);
  at.check(completion.isKnown(), kUnknownShape);
  at.check(completion.agree(), "Tried to stack elements whose shapes differ");
  SmallVector<Int> sizes = completion.sizes();
  sizes.insert(sizes.begin(), slots.count);
  return Item::tensor(completion.data(at.b, slots, dtype, completion.bounds(at, shape)), sizes);
}

Items concatSlots(Step& at, const Slots& slots, Type dtype, const Partial& shape, const Item* leading) {
  Builder& b = at.b;
  // Slots that are set may have any number of rows, whatever the shape says.
  Partial trailing = shape;
  if (!trailing.dims.empty())
    trailing.dims[0] = -1;
  Completion completion(at, slots, trailing);
  at.check(completion.hasRank, kUnknownShape);
  at.check(!completion.axes.empty(), "Concat saw a scalar shape, but needs at least vectors");
  at.check(completion.isKnown(1), kUnknownShape);
  at.check(completion.agree(1), "Tried to concat elements whose trailing dimensions differ");

  const Completion::Axis& first = completion.axes[0];
  Int unsetRows = select(shape.dim(0) >= 0, shape.dim(0), select(first.known && first.agree, first.size, -1));
  if (leading && leading->rank() == 1 && leading->bounds[0] > 0)
    unsetRows = select(b.below(leading->numbers[0], slots.bound),
                       b.toInt(b.fit(leading->data, 0, slots.bound)), unsetRows);
  Int each = completion.rows ? select(slots.isSet(), completion.rows.numbers[0], unsetRows) : unsetRows;
  if (first.size.known() && completion.rows && !leading &&
      (shape.dim(0).is(-1) || shape.dim(0).sameAs(first.size))) {
    at.check(slots.count <= 0 || shape.dim(0) >= 0 || first.known, kUnknownShape);
    each = first.size;
  }
  Bool active = slots.active(b);
  at.check(!active || each >= 0, "An element is unset, and nothing says how many rows it has");
  each = each.within(0);

  SmallVector<Int> sizes = completion.sizes();
  Dims dims = completion.bounds(at, trailing);
  dims[0] = each.known() ? each.low : std::max<int64_t>(dims[0], 1);
  Value data = completion.data(b, slots, dtype, dims);
  int64_t stride = std::exchange(dims[0], dims[0] * slots.bound);
  data = b.reshape(data, dims);
  if (each.known()) {
    sizes[0] = (slots.count * each).within(0);
  } else {
    Int counts = select(active, each, 0), starts = b.runningSum(counts, slots.bound);
    sizes[0] = b.sum(counts, slots.bound).within(0);
    int64_t bound = at.boundFor(sizes[0]);
    // A row's slot is the number of slots that end at or before it.
    Int ends(&b, b.histogram(starts + counts, slots.bound, bound));
    Int slot = b.runningSum(ends, bound) + ends;
    Int offset = b.iota(bound) - Int(&b, b.take(b.valueOf(starts, {slots.bound}), 0, slot, {bound}));
    data = b.take(data, 0, slot * stride + min(offset, stride - 1), {bound});
  }
  return {Item::tensor(data, sizes),
          Item::tensor(b.convert(b.valueOf(each, {slots.bound}), b.getI64Type()), slots.count)};
}

Slots unstackRows(Step& at, const Item& tensor) {
  at.check(tensor.rank() > 0, "Tensor must be at least a vector, but saw a scalar");
  int64_t bound = std::max<int64_t>(tensor.bounds[0], 1);
  auto sizes = llvm::map_to_vector(llvm::drop_begin(tensor.numbers),
                                   [&](const Int& size) { return at.b.spread(size, {bound}); });
  return {setSlot(Item::tensor(at.b.fit(tensor.data, 0, bound), sizes)), bound, tensor.numbers[0]};
}

Slots splitRows(Step& at, const Item& tensor, const Item& lengths) {
  Builder& b = at.b;
  at.check(tensor.rank() > 0 && lengths.rank() == 1,
           "Split needs a tensor of at least rank 1, and a vector of lengths");
  Slots slots{{}, std::max<int64_t>(lengths.bounds[0], 1), lengths.numbers[0]};
  Int each = lengths.bounds[0] == 0 ? 0 : integersOf(b, lengths), total = tensor.numbers[0];
  Bool active = slots.active(b);
  at.check(!active || (each >= 0 && each <= total), "A length is negative, or more than the tensor has rows");
  Int counts = select(active, each.within(0, tensor.bounds[0]), 0);
  at.check(equal(b.sum(counts, slots.bound), total), "The lengths do not add up to the {} rows of the tensor",
           total);

  int64_t longest = at.boundFor(largest(counts));
  Int rows = widened(b.runningSum(counts, slots.bound), 1) + b.iota(longest);
  SmallVector<Int> sizes = {b.spread(each.within(0, longest), {slots.bound})};
  for (const Int& size : llvm::drop_begin(tensor.numbers))
    sizes.push_back(b.spread(size, {slots.bound}));
  slots.maybe = setSlot(Item::tensor(b.take(tensor.data, 0, rows, {slots.bound, longest}), sizes));
  return slots;
}

Item spreadSlots(Step& at, const Slots& rows, const Indices& indices, int64_t capacity) {
  Builder& b = at.b;
  if (indices.bound == 0)
    return unsetSlot();
  // XLA's scatter leaves open which of the rows for one index stays, so each slot picks its own.
  Int winner(&b, b.segments("UnsortedSegmentMax", b.valueOf(b.iota(indices.bound), {indices.bound}),
                            select(indices.active(b), indices.values, -1), capacity));
  Item picked = mapLeaves(b, rows.maybe, [&](Value leaf) { return b.take(leaf, 0, winner, {capacity}); });
  return choose(b, winner >= 0, picked, unsetSlot(), {capacity});
}

} // namespace tensorspool::xla
