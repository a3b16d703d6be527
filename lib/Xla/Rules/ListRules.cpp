// Lists and optionals, which are values.
#include "Lists.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

List listIn(Step& at, size_t index = 0) { return List(at.in(index, Item::List)); }

Type declaredDType(Step& at) {
  if (auto dtype = at.op->getAttrOfType<TypeAttr>("element_dtype"))
    return dtype.getValue();
  if (TensorType elements = tensorspool::elementsOf(at.op->getResult(0)))
    return elements.getElementType();
  refuse("the list has no 'element_dtype'");
}

/// The shape of the zeros that an unset slot gives a read of this dtype.
Partial shapeForRead(Step& at, const List& list, size_t operand, Type dtype) {
  list.checkDType(at, dtype);
  return list.declared().merge(at, Partial::input(at, operand));
}

/// The shape input of a read of one slot matters only if that is unset.
Item readOne(Step& at, const List& list, const Item& slot, size_t operand, const Slots* others) {
  Type dtype = at.resultType(at.op->getNumResults() - 1);
  list.checkDType(at, dtype);
  Partial shape = Partial::input(at, operand);
  Bool isSet = equal(slot.number(0), 1), fits = list.declared().fits(shape);
  at.check(isSet || fits, "Incompatible shapes during merge");
  if (isSet.is(true) || fits.is(false))
    return slot.part(0);
  return readSlot(at, slot, dtype, list.declared().mergedUnchecked(shape), others);
}

void checkRows(Step& at, const Item& rows, const Partial& shape) {
  at.check(shape.fits({rows.rank() - 1, SmallVector<Int>(llvm::drop_begin(rows.numbers))}),
           "The rows of the tensor are incompatible with the element shape");
}

List listOf(Type dtype, const Partial& declared, const Slots& slots) {
  List list(dtype, declared, slots.count, slots.bound, slots.maybe);
  list.dirty() = !slots.count.is(slots.bound);
  return list;
}

void scatter(Step& at, List& list, const Item& tensor, const Indices& indices, bool grows) {
  Builder& b = at.b;
  Slots rows = unstackRows(at, tensor);
  at.check(equal(rows.count, indices.count), "Expected as many indices as the tensor has rows, which is {}",
           rows.count);
  at.checkIndices(indices.values, indices.active(b), grows ? INT32_MAX : list.length(), "a list");
  if (grows)
    list.lengthenTo(at, indices.end(b));
  Item spread = spreadSlots(at, rows, indices, list.capacity());
  Bool picked = equal(spread.number(0), 1);
  if (list.slots().number(0).is(1))
    spread.numbers[0] = 1;
  list.slots() = choose(b, picked, spread, list.slots(), list.bounds);
}

Outcome scatterIntoNewList(Step& at) {
  const Item& tensor = at.in(0);
  Partial shape = Partial::input(at, 2);
  Indices indices(at, 1);
  Int length = at.operands.size() > 3 ? at.scalar(3) : -1;
  at.check(length >= (at.op->hasAttr(kArrayRules) ? 0 : -1), "A list cannot have {} elements", length);
  at.check(tensor.rank() > 0, "Tensor must be at least a vector, but saw a scalar");
  checkRows(at, tensor, shape);
  List list = reservedList(at, tensor.dtype, shape, select(length < 0, indices.end(at.b), length.within(0)));
  scatter(at, list, tensor, indices, /*grows=*/false);
  return give(list);
}

Outcome setItem(Step& at) {
  List list = listIn(at);
  Int index = at.scalar(1);
  bool grows = boolAttribute(at.op, "resize_if_index_out_of_bounds");
  list.checkItem(at, at.operands.back());
  if (grows) {
    at.check(index >= 0, "Index {} is out of range for a list", index);
    list.growTo(at, index);
  } else {
    at.checkIndices(index, true, list.length(), "a list");
  }
  if (at.op->hasAttr(kArrayRules))
    at.check(!equal(list.slot(at.b, index).number(0), 1), kWrittenTwice);
  if (at.op->hasAttr(kIdenticalShapes))
    at.check(fitsAll(at, list.all(), Partial::of(at.operands.back())), kNotIdentical);
  list.setSlot(at.b, index, setSlot(at.operands.back()));
  return give(list);
}

Outcome elementShape(Step& at) {
  Partial shape = listIn(at).declared();
  int64_t rank = at.pin(shape.rank);
  if (rank < 0)
    return give(tensorOf(at.b, Int(-1), {}, at.resultType()));
  shape.dims.resize(rank, -1);
  return give(tensorOf(at.b, shape.dims, {rank}, at.resultType()));
}

Outcome concatLists(Step& at) {
  Builder& b = at.b;
  List first = listIn(at, 0), second = listIn(at, 1);
  second.checkDType(at, first.dtype);
  Bool identical = equal(first.declared().rank, second.declared().rank);
  for (auto [mine, theirs] : llvm::zip(first.declared().dims, second.declared().dims))
    identical = identical && equal(mine, theirs);
  at.check(identical, "The two lists do not have identical element shapes");
  Int start = first.length();
  first.resize(at, (start + second.length()).within(0));
  Int places = b.iota(first.capacity());
  Item moved = second.slotsAt(b, places - start, first.capacity(), 0).maybe;
  first.slots() = choose(b, places < start, first.slots(), moved, first.bounds);
  first.dirty() = 1;
  return give(first);
}

Outcome optionalValue(Step& at) {
  const Item& optional = at.in(0, Item::Maybe);
  at.check(equal(optional.numbers[0], 1), "The given optional does not have a value");
  return Items(optional.parts.begin(), optional.parts.end());
}

} // namespace

void addListRules(Rules& rules) {
  rules["EmptyTensorList"] = [](Step& at) {
    List list = reservedList(at, declaredDType(at), Partial::input(at, 0), 0);
    list.limit() = at.scalar(1);
    return give(list);
  };
  rules["TensorListReserve"] = [](Step& at) {
    Int length =
        at.count(at.scalar(1), "The num_elements to reserve must be a non negative number, but got {}");
    return give(reservedList(at, declaredDType(at), Partial::input(at, 0), length));
  };
  rules["TensorListFromTensor"] = [](Step& at) {
    if (at.operands.front().kind == Item::Rows)
      return give(at.operands.front().parts[0]);
    Slots rows = unstackRows(at, at.in(0));
    Partial shape = Partial::input(at, 1);
    checkRows(at, at.in(0), shape);
    return give(listOf(at.in(0).dtype, shape, rows));
  };
  rules["TensorListSplit"] = [](Step& at) {
    Slots pieces = splitRows(at, at.in(0), at.in(2));
    Partial shape = Partial::input(at, 1), trailing = Partial::of(at.in(0));
    trailing.dims[0] = -1;
    at.check(shape.fits(trailing), "The shape of the tensor is incompatible with the element shape");
    return give(listOf(at.in(0).dtype, shape, pieces));
  };
  rules["TensorListScatter"] = rules["TensorListScatterV2"] = scatterIntoNewList;
  rules["TensorListScatterIntoExistingList"] = [](Step& at) {
    List list = listIn(at);
    list.checkDType(at, at.in(1).dtype);
    scatter(at, list, at.in(1), Indices(at, 2), /*grows=*/true);
    return give(list);
  };
  rules["TensorListSetItem"] = setItem;
  rules["TensorListPushBack"] = [](Step& at) {
    List list = listIn(at);
    list.checkItem(at, at.operands.back());
    list.push(at, at.operands.back());
    return give(list);
  };
  rules["TensorListResize"] = [](Step& at) {
    List list = listIn(at);
    list.resize(at,
                at.count(at.scalar(1), "TensorListResize expects a size that is not negative, but got {}"));
    return give(list);
  };
  rules["TensorListConcatLists"] = concatLists;

  rules["TensorListLength"] = [](Step& at) {
    return give(tensorOf(at.b, listIn(at).length(), {}, at.b.getI32Type()));
  };
  rules["TensorListElementShape"] = elementShape;
  rules["TensorListPopBack"] = [](Step& at) -> Outcome {
    List list = listIn(at);
    Item item = readOne(at, list, list.pop(at), 1, nullptr);
    return Items{list, item};
  };
  rules["TensorListGetItem"] = [](Step& at) {
    List list = listIn(at);
    Int index = at.scalar(1);
    at.checkIndices(index, true, list.length(), "a list");
    Slots all = list.all();
    bool isOnItsOwn = at.op->hasAttr(kArrayRules) && !at.op->hasAttr(kIdenticalShapes);
    return give(readOne(at, list, list.slot(at.b, index), 2, isOnItsOwn ? nullptr : &all));
  };
  rules["TensorListStack"] = [](Step& at) {
    List list = listIn(at);
    Slots all = list.all();
    if (int64_t expected = intAttribute(at.op, "num_elements", -1); expected != -1) {
      at.check(equal(all.count, expected),
               "Operation expected a list with " + Twine(expected) +
                   " elements but got a list with {} elements",
               all.count);
      all.count = expected;
    }
    if (list.slots().part(0).kind == Item::Row)
      return give(Item::of(Item::Rows, {}, {list}));
    return give(stackSlots(at, all, at.resultType(), shapeForRead(at, list, 1, at.resultType())));
  };
  rules["TensorListGather"] = [](Step& at) {
    List list = listIn(at);
    Indices indices(at, 1);
    at.checkIndices(indices.values, indices.active(at.b), list.length(), "a list");
    Slots picked = list.slotsAt(at.b, indices.values, std::max<int64_t>(indices.bound, 1), indices.count);
    list.declare(shapeForRead(at, list, 2, at.resultType()));
    bool identical = at.op->hasAttr(kIdenticalShapes);
    if (at.op->hasAttr(kArrayRules)) {
      at.check(indices.count > 0 || Partial::input(at, 2).isFull(), kNoElements, 0,
               runtime::Code::Unimplemented);
      at.check(!picked.active(at.b) || picked.isSet() || list.declared().isFull() || identical, kUnsetRead);
    }
    return give(stackSlots(at, picked, at.resultType(), list.shapeOfItems(at, identical)));
  };
  rules["TensorListConcatV2"] = [](Step& at) -> Outcome {
    List list = listIn(at);
    const Item* leading = llvm::is_contained(at.in(2).bounds, 0) ? nullptr : &at.in(2);
    return concatSlots(at, list.all(), at.resultType(), shapeForRead(at, list, 1, at.resultType()), leading);
  };
  rules["TensorListConcat"] = [](Step& at) -> Outcome {
    List list = listIn(at);
    list.checkDType(at, at.resultType());
    Partial shape = Partial::attribute(at, "element_shape");
    if (!shape.dims.empty())
      shape.dims[0] = -1;
    return concatSlots(at, list.all(), at.resultType(), shape, nullptr);
  };

  rules["OptionalNone"] = [](Step& at) { return give(unsetSlot()); };
  rules["OptionalFromValue"] = [](Step& at) {
    return give(Item::of(Item::Maybe, Int(1), {at.operands.begin(), at.operands.end()}));
  };
  rules["OptionalHasValue"] = [](Step& at) {
    return give(Item::tensor(at.b.valueOf(equal(at.in(0, Item::Maybe).numbers[0], 1))));
  };
  rules["OptionalGetValue"] = optionalValue;
}

} // namespace tensorspool::xla
