// Arrays and stacks, which are resources. Each op that makes one has a cell of the state: a Record of a list
// and some flags. A slot of an array has a second number, which is 1 once it has been read.
#include "Lists.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

using runtime::Code;

/// After these, a flag for each cell of a gradient says whether it has been made.
enum Flag { Closed, Grows, Clears, Identical, IsGradient, FirstGradient };

/// A copy of a cell, to change and then store.
class Resource {
public:
  explicit Resource(Step& at)
      : at(at), b(at.b), cell(at.cellOf(0)), record(at.cell(cell)), list(record.parts[0]) {
    at.check(!flag(Closed), "The array or stack has already been closed");
  }

  Bool flag(size_t index) const { return equal(record.number(index), 1); }
  bool isGradient() const { return flag(IsGradient).is(true); }
  void store() {
    record.parts[0] = list;
    at.cell(cell) = record;
  }
  /// The flow is the last operand, and carries nothing.
  Outcome storeAndFlow() {
    store();
    return give(at.operands.back());
  }

  Step& at;
  Builder& b;
  const int cell;
  Item record;
  List list;
};

Bool wasRead(const Item& slot) { return equal(slot.number(1), 1); }

Item withReadFlag(Builder& b, Item slot, const Int& read, ArrayRef<int64_t> lead = {}) {
  if (!slot)
    slot = unsetSlot();
  slot.numbers = {slot.numbers[0], b.spread(read, lead)};
  return slot;
}

Outcome newHandle(Step& at, ArrayRef<Int> flags, const List& list) {
  int cell =
      at.cellNamed((at.op->getParentOfType<scf::WhileOp>() ? "reused " : "resource ") + Twine(at.site()));
  at.cell(cell) = Item::of(Item::Record, flags, {list});
  return Items{Item::of(Item::Handle, Int(cell)), Item::tensor(at.b.blank({}, at.b.getF32Type()))};
}

Type typeAttribute(Step& at, StringRef name) {
  auto type = at.op->getAttrOfType<TypeAttr>(name);
  runtime::require(type != nullptr, "The attribute '", name.str(), "' is missing");
  return type.getValue();
}

/// Checks the indices of writes or reads, and lengthens the array to hold them where it may.
void makeRoom(Resource& array, const Int& indices, const Bool& active, const Int& end, const Bool& grows) {
  array.at.checkIndices(indices, active, select(grows, INT32_MAX, array.list.length()), "an array");
  if (!grows.is(false))
    array.list.lengthenTo(array.at, end);
}

/// The slots after a write of those of `incoming` that are set.
Item written(Resource& array, const Item& old, const Item& incoming, ArrayRef<int64_t> lead) {
  Step& at = array.at;
  Bool picked = equal(incoming.number(0), 1);
  at.check(!(picked && wasRead(old)),
           "Could not write to a slot of the array because it has already been read");
  if (array.isGradient()) {
    at.check(!array.list.dtype.isInteger(1), "A gradient array cannot add booleans");
    return withReadFlag(array.b, sumItems(at, old, incoming, lead), old.number(1), lead);
  }
  at.check(!(picked && equal(old.number(0), 1)), kWrittenTwice);
  return choose(array.b, picked, incoming, old, lead);
}

void checkItem(Resource& array, const Item& item) {
  array.list.checkItem(array.at, item);
  if (array.flag(Identical).is(true))
    array.at.check(fitsAll(array.at, array.list.all(), Partial::of(item)), kNotIdentical);
}

Outcome write(Step& at) {
  Resource array(at);
  Int index = at.scalar(1);
  checkItem(array, at.in(2));
  makeRoom(array, index, true, min(index, INT32_MAX - 1) + 1, array.flag(Grows));
  array.list.setSlot(at.b, index, written(array, array.list.slot(at.b, index), setSlot(at.in(2)), {}));
  return array.storeAndFlow();
}

/// How often each slot is named.
Int timesNamed(Builder& b, const Indices& indices, int64_t capacity) {
  if (indices.bound == 0)
    return 0;
  return {&b, b.histogram(select(indices.active(b), indices.values, -1), indices.bound, capacity), 0};
}

Outcome scatter(Step& at) {
  Resource array(at);
  Builder& b = at.b;
  List& list = array.list;
  Indices indices(at, 1);
  Item tensor = array.isGradient() ? at.pinShape(at.in(2)) : at.in(2);
  Slots rows = unstackRows(at, tensor);
  at.check(equal(rows.count, indices.count), "Expected as many indices as the tensor has rows, which is {}",
           rows.count);
  if (indices.bound == 0)
    return array.storeAndFlow();
  checkItem(array, Item::tensor(tensor.data, ArrayRef(tensor.numbers).drop_front()));
  makeRoom(array, indices.values, indices.active(b), indices.end(b), array.flag(Grows));
  Item incoming = spreadSlots(at, rows, indices, list.capacity());
  if (array.isGradient())
    incoming.parts[0].data = b.segments("UnsortedSegmentSum", b.fit(tensor.data, 0, indices.bound),
                                        select(indices.active(b), indices.values, -1), list.capacity());
  else
    at.check(timesNamed(b, indices, list.capacity()) <= 1, kWrittenTwice);
  list.slots() = written(array, list.slots(), incoming, list.bounds);
  return array.storeAndFlow();
}

Outcome split(Step& at) {
  Resource array(at);
  Builder& b = at.b;
  List& list = array.list;
  list.checkDType(at, at.in(1).dtype);
  Slots pieces = splitRows(at, at.in(1), at.in(2));
  at.check(equal(pieces.count, list.length()) || (array.flag(Grows) && pieces.count > list.length()),
           "The array's size is not the number of lengths, which is {}", pieces.count);
  at.check(!pieces.active(b) || list.declared().fits(Partial::of(pieces.maybe.part(0))),
           "Tried to store an item whose shape is incompatible with the element shape");
  if (array.flag(Identical).is(true))
    at.check(fitsAll(at, pieces, {}), kNotIdentical);
  makeRoom(array, 0, false, pieces.count, array.flag(Grows));
  Item fitted = mapLeaves(b, pieces.maybe, [&](Value leaf) { return b.fit(leaf, 0, list.capacity()); });
  Item incoming = choose(b, b.below(pieces.count, list.capacity()), fitted, unsetSlot(), list.bounds);
  list.slots() = written(array, list.slots(), incoming, list.bounds);
  return array.storeAndFlow();
}

constexpr StringLiteral kCleared =
    "Could not read a slot of the array twice because it was cleared after a previous read";

Outcome read(Step& at) {
  Resource array(at);
  List& list = array.list;
  Int index = at.scalar(1);
  list.checkDType(at, at.resultType());
  makeRoom(array, index, true, min(index, INT32_MAX - 1) + 1, array.flag(IsGradient));
  Item slot = list.slot(at.b, index);
  at.check(!(array.flag(Clears) && wasRead(slot)), kCleared);
  Slots all = list.all();
  Item item =
      readSlot(at, slot, list.dtype, list.declared(), array.flag(Identical).is(true) ? &all : nullptr);
  Int read = select(equal(at.b.iota(list.capacity()), index), 1, list.slots().number(1));
  list.slots() = withReadFlag(at.b, list.slots(), read, list.bounds);
  array.store();
  return give(item);
}

/// Marks slots as read. Unset ones take their shape from the array alone.
void readMany(Resource& array, const Int& times) {
  Step& at = array.at;
  List& list = array.list;
  list.checkDType(at, at.resultType());
  Slots all = list.all();
  at.check(!array.flag(Clears) || times + select(wasRead(all.maybe), 1, 0) <= 1, kCleared);
  at.check(times <= 0 || all.isSet() || list.declared().isFull() || array.flag(Identical), kUnsetRead);
  list.slots() = withReadFlag(at.b, list.slots(), select(times > 0, 1, all.maybe.number(1)), list.bounds);
  array.store();
}

Partial shapeOf(Resource& array) { return array.list.shapeOfItems(array.at, array.flag(Identical).is(true)); }

Outcome gather(Step& at) {
  Resource array(at);
  List& list = array.list;
  Indices indices(at, 1);
  Partial shape = Partial::attribute(at, "element_shape");
  at.check(indices.count > 0 || shape.isFull(), kNoElements, 0, Code::Unimplemented);
  list.declare(list.declared().merge(at, shape));
  makeRoom(array, indices.values, indices.active(at.b), indices.end(at.b), array.flag(IsGradient));
  readMany(array, timesNamed(at.b, indices, list.capacity()));
  Slots picked = list.slotsAt(at.b, indices.values, std::max<int64_t>(indices.bound, 1), indices.count);
  return give(stackSlots(at, picked, list.dtype, shapeOf(array)));
}

Outcome concat(Step& at) {
  Resource array(at);
  Slots all = array.list.all();
  Partial trailing = Partial::attribute(at, "element_shape_except0");
  at.check(all.count > 0 || trailing.isFull(), kNoElements, 0, Code::Unimplemented);
  readMany(array, select(all.active(at.b), 1, 0));
  if (trailing.rank.low >= 0) {
    trailing.rank = trailing.rank + 1;
    trailing.dims.insert(trailing.dims.begin(), -1);
  }
  return concatSlots(at, all, array.list.dtype,
                     all.count.is(0) ? trailing : shapeOf(array).merge(at, trailing), nullptr);
}

/// Zeros in the shape of each slot, after the dimensions given.
List gradientList(Builder& b, List forward, ArrayRef<int64_t> prepended) {
  List list(zerosLike(b, forward));
  list.slots() = withReadFlag(b, list.slots(), 0);
  Partial shape = list.declared();
  if (!prepended.empty() && !shape.rank.known())
    refuse("the rank of the array's elements is decided at run time");
  if (shape.rank.low >= 0) {
    shape.dims.insert(shape.dims.begin(), prepended.begin(), prepended.end());
    list.declare({shape.rank + std::ssize(prepended), shape.dims});
  }
  if (const Item& rows = list.slots().part(0)) {
    SmallVector<Int> sizes(prepended.begin(), prepended.end());
    llvm::append_range(sizes, rows.numbers);
    list.slots().parts[0] = Item::tensor(
        b.blank(concatenated(concatenated(list.bounds, prepended), rows.bounds), list.dtype), sizes);
  }
  return list;
}

Outcome gradient(Step& at) {
  Resource array(at);
  at.check(!array.isGradient(), "Cannot take the gradient of a gradient array");
  Integers prepended = at.operands.size() > 2 ? at.pinned(2) : Integers();
  at.check(llvm::all_of(prepended, [](int64_t dim) { return dim >= 0; }),
           "The shape to prepend has a negative dimension");
  int cell = at.cellNamed("gradient " + Twine(array.cell) + " " + stringAttribute(at.op, "source"));
  size_t made = FirstGradient + cell;
  if (!array.flag(made).is(true)) {
    Item fresh = Item::of(Item::Record, {0, 0, 1, 0, 1}, {gradientList(at.b, array.list, prepended)});
    at.cell(cell) = choose(at.b, array.flag(made), at.cell(cell), fresh);
  }
  array.record.numbers.resize(std::max(array.record.numbers.size(), made + 1), -1);
  array.record.numbers[made] = 1;
  array.record.numbers[Grows] = 0;
  array.store();
  return Items{Item::of(Item::Handle, Int(cell)), at.operands[1]};
}

Outcome close(Step& at) {
  at.cell(at.cellOf(0)).numbers[Closed] = 1;
  return Items();
}

} // namespace

void addArrayRules(Rules& rules) {
  rules["TensorArrayV3"] = [](Step& at) {
    Int size = at.count(at.scalar(0), "Size should be >= 0, but got {}");
    return newHandle(
        at,
        {0, boolAttribute(at.op, "dynamic_size"), boolAttribute(at.op, "clear_after_read", true),
         boolAttribute(at.op, "identical_element_shapes"), 0},
        reservedList(at, typeAttribute(at, "dtype"), Partial::attribute(at, "element_shape"), size));
  };
  rules["TensorArrayWriteV3"] = write;
  rules["TensorArrayScatterV3"] = scatter;
  rules["TensorArraySplitV3"] = split;
  rules["TensorArrayReadV3"] = read;
  rules["TensorArrayGatherV3"] = gather;
  rules["TensorArrayConcatV3"] = concat;
  rules["TensorArrayGradV3"] = rules["TensorArrayGradWithShape"] = gradient;
  rules["TensorArraySizeV3"] = [](Step& at) {
    return give(tensorOf(at.b, Resource(at).list.length(), {}, at.b.getI32Type()));
  };
  rules["TensorArrayCloseV3"] = rules["StackCloseV2"] = close;

  rules["StackV2"] = [](Step& at) {
    List list = reservedList(at, typeAttribute(at, "elem_type"), {}, 0);
    list.limit() = at.scalar(0);
    return newHandle(at, Int(0), list);
  };
  rules["StackPushV2"] = [](Step& at) {
    Resource stack(at);
    stack.list.checkItem(at, at.in(1));
    stack.list.push(at, at.in(1));
    stack.store();
    return give(at.in(1));
  };
  rules["StackPopV2"] = [](Step& at) {
    Resource stack(at);
    stack.list.checkDType(at, at.resultType());
    Item slot = stack.list.pop(at);
    stack.store();
    return give(slot.part(0));
  };
}

} // namespace tensorspool::xla
