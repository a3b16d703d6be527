#include "Lists.h"

#include "tensorspool/Dialect/TF/TFDialect.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// A handle names the cell of the op that made it, so it cannot tell that op's arrays apart.
bool holdsHandle(const Item& item) {
  return item.kind == Item::Handle || llvm::any_of(item.parts, holdsHandle);
}

} // namespace

Partial Partial::of(const runtime::Shape& shape) { return {shape.rank(), llvm::to_vector_of<Int>(shape)}; }

Partial Partial::input(Step& at, size_t index) {
  SmallVector<Int> dims = at.vector(index);
  if (at.in(index).rank() > 0)
    return {std::ssize(dims), dims};
  at.check(equal(dims[0], -1), "The only valid scalar shape is -1, but got {}", dims[0]);
  return {};
}

Bool Partial::isFull() const {
  Bool full = rank >= 0;
  for (auto [axis, size] : llvm::enumerate(dims))
    full = full && (size >= 0 || rank <= static_cast<int64_t>(axis));
  return full;
}

Bool Partial::fits(const Partial& other) const {
  Bool fine = rank < 0 || other.rank < 0 || equal(rank, other.rank);
  for (auto [mine, theirs] : llvm::zip(dims, other.dims))
    fine = fine && (mine < 0 || theirs < 0 || equal(mine, theirs));
  return fine;
}

Partial Partial::merge(Step& at, const Partial& other) const {
  at.check(fits(other), "Incompatible shapes during merge");
  return mergedUnchecked(other);
}

Partial Partial::mergedUnchecked(const Partial& other) const {
  auto either = [](const Int& a, const Int& b) {
    return a.known() && a.low >= 0 ? a : b.known() && b.low >= 0 ? b : max(a, b);
  };
  Partial merged{either(rank, other.rank)};
  for (size_t axis = 0; axis < std::max(dims.size(), other.dims.size()); ++axis)
    merged.dims.push_back(either(dim(axis), other.dim(axis)));
  return merged;
}

List::List(Type dtype, const Partial& declared, const Int& length, int64_t capacity, Item slots)
    : Item{Item::List, dtype, {capacity}, {}, {length, -1, 0}, {}, {std::move(slots)}} {
  if (isa<tf::StringType>(dtype))
    refuse(kNoObjects);
  if (isa<tf::ResourceType>(dtype))
    refuse("it keeps resources in a list");
  // What a variant's type says of its contents varies from op to op.
  if (tf::dtypeOf(dtype) == runtime::DType::Variant)
    this->dtype = tf::VariantType::get(dtype.getContext(), {});
  declare(declared);
}

void List::declare(const Partial& shape) {
  numbers.resize(3);
  numbers.push_back(shape.rank);
  llvm::append_range(numbers, shape.dims);
}

List reservedList(Step& at, Type dtype, const Partial& declared, const Int& length) {
  return {dtype, declared, length, at.capacityFor(length), length.is(0) ? Item() : unsetSlot()};
}

Item List::slot(Builder& b, const Int& index) const {
  Value position = b.position(b.valueOf(clamp(index, 0, capacity() - 1)));
  return mapLeaves(b, parts[0], [&](Value leaf) { return b.element(leaf, position); });
}

Slots List::slotsAt(Builder& b, const Int& indices, int64_t bound, const Int& count) const {
  return {mapLeaves(b, parts[0], [&](Value leaf) { return b.take(leaf, 0, indices, {bound}); }), bound,
          count};
}

void List::setSlot(Builder& b, const Int& index, const Item& slot) {
  Layout layout = join(slots(), slot);
  Value position = b.position(b.valueOf(clamp(index, 0, capacity() - 1)));
  slots() = zipLeaves(b, convert(b, slots(), layout, bounds), convert(b, slot, layout),
                      [&](Value buffer, Value element) { return b.setElement(buffer, position, element); });
}

void List::reserve(Step& at, const Int& length) {
  bounds[0] = at.capacityFor(length, capacity());
  slots() = mapLeaves(at.b, slots(), [&](Value leaf) { return at.b.fit(leaf, 0, capacity()); });
}

void List::resize(Step& at, const Int& wanted) {
  Builder& b = at.b;
  if (!(wanted <= length()).is(true)) {
    reserve(at, wanted);
    Bool kept = b.below(length(), capacity());
    if (dirty().high > 0 || !slots())
      slots() = choose(b, kept, slots(), unsetSlot(), bounds);
    else
      for (Int& flag : slots().numbers)
        flag = b.spread(select(kept, flag, 0), bounds);
    dirty() = 0;
  }
  if (!(wanted >= length()).is(true))
    dirty() = 1;
  length() = wanted;
}

void List::lengthenTo(Step& at, const Int& end) {
  if ((end <= length()).is(true))
    return;
  resize(at, max(length(), end));
  dirty() = 0;
}

void List::growTo(Step& at, const Int& index) {
  Int end = (min(index, INT32_MAX - 1) + 1).within(1);
  if (index.sameAs(length())) {
    reserve(at, end);
    length() = end;
  } else if (!(end <= length()).is(true)) {
    // The length fits already, and the index alone may have a bound that can be proven.
    reserve(at, end);
    Int longer = max(length(), end);
    resize(at, longer.within(0, capacity()));
    length() = longer;
    dirty() = 0;
  }
}

void List::push(Step& at, const Item& item) {
  at.check(limit() < 0 || length() < limit(), "Tried to push an item into a full list of size {}", length());
  Int index = length();
  length() = (index + 1).within(1, limit().low > 0 ? limit().high : INT32_MAX);
  reserve(at, length());
  setSlot(at.b, index, xla::setSlot(item));
}

Item List::pop(Step& at) {
  at.check(length() > 0, "Trying to pop from an empty list or stack");
  length() = max(length() - 1, 0);
  dirty() = 1;
  return slot(at.b, length());
}

void List::checkDType(Step& at, Type other) const {
  at.check(tf::dtypeOf(dtype) == tf::dtypeOf(other),
           "Invalid data types: the op has " + Twine(runtime::nameOf(tf::dtypeOf(other))) +
               " and the list has " + Twine(runtime::nameOf(tf::dtypeOf(dtype))));
}

void List::checkItem(Step& at, const Item& item) const {
  if (item.kind == Item::Foreign || holdsHandle(item))
    refuse("it keeps strings or resources in a list");
  bool isTensor = item.kind == Item::Tensor;
  checkDType(at, isTensor ? item.dtype : tf::VariantType::get(dtype.getContext(), {}));
  at.check(declared().fits(isTensor ? Partial::of(item) : Partial{0}),
           "Tried to store an item whose shape is incompatible with the element shape");
}

Indices::Indices(Step& at, size_t operand) {
  Item tensor = at.in(operand).rank() == 1 ? at.in(operand) : at.flattened(operand);
  bound = tensor.bounds[0];
  count = tensor.numbers[0];
  values = bound == 0 ? 0 : integersOf(at.b, tensor);
}

Int Indices::end(Builder& b) const {
  return min(largest(select(active(b), values, -1)), INT32_MAX - 1).within(-1) + 1;
}

Item sumItems(Step& at, const Item& left, const Item& right, ArrayRef<int64_t> lead, const Bool& active) {
  Builder& b = at.b;
  if (!left || !right)
    return left ? left : right;
  Layout layout = join(left, right);
  Item x = convert(b, left, layout, lead), y = convert(b, right, layout, lead), sum = x;
  if (layout.kind == Item::Tensor) {
    at.check(!active || Partial::of(x).fits(Partial::of(y)),
             "Trying to add two tensors with incompatible shapes");
    sum.data = b.add(x.data, y.data);
    sum.elements.clear();
  } else if (layout.kind == Item::List) {
    List one(left), other(right), total(x);
    at.check(!active || equal(one.length(), other.length()),
             "Trying to add two lists of tensors with different lengths");
    if (lead.empty() && active.is(true))
      total.declare(one.declared().merge(at, other.declared()));
    if (one.length().known() || other.length().known())
      total.length() = one.length().known() ? one.length() : other.length();
    total.limit() = -1;
    total.dirty() = std::max(one.dirty().high, other.dirty().high);
    total.slots() = sumItems(at, x.parts[0], y.parts[0], concatenated(lead, layout.bounds),
                             widened(active, 1) && b.below(total.length(), total.capacity()));
    return total;
  } else if (layout.kind == Item::Maybe) {
    if (left.number(0).is(0) || right.number(0).is(0))
      return left.number(0).is(0) ? y : x;
    Bool hasLeft = equal(left.number(0), 1), both = hasLeft && equal(right.number(0), 1);
    sum.numbers[0] = b.spread(max(left.number(0), right.number(0)), lead);
    for (auto [index, part] : llvm::enumerate(sum.parts)) {
      part = sumItems(at, x.parts[index], y.parts[index], lead, active && both);
      // Zeros add nothing, so only a size can tell an absent tensor.
      if (part.kind != Item::Tensor || !part.isStatic())
        part = choose(b, both, part, choose(b, hasLeft, x.parts[index], y.parts[index], lead), lead);
    }
  } else if (layout.kind == Item::Row || layout.kind == Item::Rows) {
    sum.parts[0] = sumItems(at, x.parts[0], y.parts[0], lead, active);
  } else {
    refuse("it adds resources");
  }
  return sum;
}

Item zerosLike(Builder& b, const Item& item) {
  Item zeros = item;
  if (item.kind == Item::Tensor) {
    zeros.data = b.blank(dimsOf(item.data), item.dtype);
    llvm::fill(zeros.elements, 0);
  }
  for (Item& part : zeros.parts)
    part = zerosLike(b, part);
  if (item.kind != Item::List)
    return zeros;
  List list(zeros);
  list.limit() = -1;
  return list;
}

} // namespace tensorspool::xla
