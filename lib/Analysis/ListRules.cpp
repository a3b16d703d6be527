// Lists, optionals and variables: values that hold other values.
#include "Rules.h"
#include "tensorspool/Analysis/Demands.h"

namespace tensorspool {

using runtime::DType;
using runtime::Shape;

namespace {

/// What a list keeps of an item. Its value is forgotten, since a read must run to find a bad index. Shapes
/// are the exception: a loop's gradient pops them from a list.
Fact stored(const Fact& item) { return item.isShape ? item : item.shapeOnly(); }

Fact rowOf(const Fact& rows) {
  return rows.shape.rank() > 0 ? Fact::ofShape(rows.shape.from(1)) : Fact::unknown();
}

/// The operand's contents, with `item` among them.
void giveWith(Inference& at, Fact item, DType dtype, llvm::function_ref<void(Contents&)> change) {
  at.give({});
  const Contents* before = at.in(0).contents.get();
  if (!before || (before->item.reached && before->dtype != dtype))
    return;
  Contents contents = *before;
  contents.dtype = dtype;
  contents.item = contents.item.join(item);
  change(contents);
  at.out[0] = Fact::holding(std::move(contents));
}

/// The shape of the zeros that an unset slot reads as, when the op's own element shape is operand `operand`.
/// TensorFlow completes it from the set slots, and fails where there are none.
Fact zerosFact(const Inference& at, size_t operand, const Contents& contents) {
  const Fact* sources[] = {&contents.declaredShape, &at.in(operand)};
  Shape shape = Shape::unranked();
  for (const Fact* source : sources)
    shape = refined(shape, Inference{.operands = {source}}.shapeIn(0));
  auto leftOpen = [&](int axis) {
    return llvm::all_of(sources, [&](const Fact* source) {
      return source->shape.rank() == 0 ||
             (axis >= 0 && axis < std::ssize(source->integers) && source->integers[axis] == -1);
    });
  };
  const Fact& item = contents.item;
  if (!shape.hasRank())
    return leftOpen(-1) ? item.shapeOnly() : Fact::unknown();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!leftOpen(axis))
      continue;
    if (!item.reached)
      return {};
    shape[axis] = item.shape.rank() == shape.rank() ? item.shape[axis] : -1;
  }
  return Fact::ofShape(shape);
}

/// What reading one slot gives, or with `orNone` what the rows of any number of slots are like.
Fact readFact(const Inference& at, size_t shapeOperand, bool orNone) {
  const Contents* contents = at.in(0).contents.get();
  DType dtype = dtypeOf(at.op->getResults().back());
  if (!contents || (contents->item.reached && contents->dtype != dtype))
    return Fact::unknown();
  // An unset slot of a list of lists is no list at all, so whatever is said of its contents holds.
  if ((!contents->mayBeUnset && !orNone) || (contents->item.contents && !orNone))
    return contents->item;
  return contents->item.join(zerosFact(at, shapeOperand, *contents));
}

void giveRows(Inference& at, const Fact& row, int64_t count) {
  at.out[0] = row.reached ? Fact::ofShape(joined({count}, row.shape)) : Fact();
}

/// Writes fail unless the item has the declared shape.
Fact checkedItem(const Inference& at, size_t operand) {
  Fact item = stored(at.in(operand));
  if (const Contents* contents = at.in(0).contents.get(); contents && !item.shape.isFull())
    item.shape = refined(item.shape, Inference{.operands = {&contents->declaredShape}}.shapeIn(0));
  return item;
}

void setItem(Inference& at) {
  giveWith(at, checkedItem(at, 2), dtypeOf(at.op->getOperands().back()), [&](Contents& contents) {
    if (boolAttribute(at.op, "resize_if_index_out_of_bounds")) {
      contents.length = -1;
      contents.mayBeUnset = true;
    }
  });
}

void changeLength(Inference& at, int64_t length, bool addsUnset) {
  at.give({});
  if (!at.in(0).contents)
    return;
  Contents contents = *at.in(0).contents;
  contents.length = std::max<int64_t>(length, -1);
  contents.mayBeUnset |= addsUnset;
  at.out[0] = Fact::holding(std::move(contents));
}

void giveListOfRows(Inference& at, size_t shapeOperand, bool mayBeUnset, int64_t length) {
  at.out[0] = Fact::holding({.dtype = dtypeOf(at.op->getOperand(0)),
                             .item = rowOf(at.in(0)),
                             .declaredShape = at.in(shapeOperand),
                             .mayBeUnset = mayBeUnset,
                             .length = length,
                             .isList = true});
}

void giveContent(Inference& at) {
  const Contents* contents = at.in(0).contents.get();
  if (contents && at.out.size() == 1 &&
      (!contents->item.reached || contents->dtype == dtypeOf(at.op->getResult(0))))
    at.out[0] = contents->item;
}

} // namespace

void inferVariantSum(Inference& at) {
  Fact sum;
  for (const Fact* operand : at.operands)
    sum = sum.join(operand->shapeOnly());
  at.out[0] = sum;
  if (!sum.contents)
    return;
  Contents contents = *sum.contents;
  // The declared shapes are merged, which the join describes only if it keeps the rank of each.
  for (const Fact* operand : at.operands)
    if (operand->contents->declaredShape.shape != sum.contents->declaredShape.shape)
      contents.declaredShape = Fact::unknown();
  contents.mayBeUnset |= at.op->hasAttr(kHollow);
  at.out[0] = Fact::holding(std::move(contents));
}

void addListRules(Rules& rules) {
  rules["EmptyTensorList"] = [](Inference& at) {
    at.out[0] = Fact::holding({.declaredShape = at.in(0), .length = 0, .isList = true});
  };
  rules["TensorListReserve"] = [](Inference& at) {
    int64_t length = std::max<int64_t>(at.integer(1).value_or(-1), -1);
    at.out[0] =
        Fact::holding({.declaredShape = at.in(0), .mayBeUnset = true, .length = length, .isList = true});
  };
  rules["TensorListFromTensor"] = [](Inference& at) {
    giveListOfRows(at, 1, false, at.shape(0).rank() > 0 ? at.shape(0)[0] : -1);
  };
  rules["TensorListScatter"] =
      rules["TensorListScatterV2"] = [](Inference& at) { giveListOfRows(at, 2, true, -1); };
  rules["TensorListSetItem"] = setItem;
  rules["TensorListPushBack"] = [](Inference& at) {
    giveWith(at, checkedItem(at, 1), dtypeOf(at.op->getOperands().back()),
             [](Contents& contents) { contents.length += contents.length >= 0; });
  };
  rules["_TensorListAppendRows"] = [](Inference& at) {
    giveWith(at, rowOf(at.in(1)), dtypeOf(at.op->getOperand(1)),
             [](Contents& contents) { contents.length = -1; });
  };
  rules["TensorListScatterIntoExistingList"] = [](Inference& at) {
    giveWith(at, rowOf(at.in(1)), dtypeOf(at.op->getOperand(1)), [](Contents& contents) {
      contents.length = -1;
      contents.mayBeUnset = true;
    });
  };
  rules["_AddToSlots"] = [](Inference& at) {
    giveWith(at, rowOf(at.in(2)), dtypeOf(at.op->getOperand(2)), [&](Contents& contents) {
      const Contents* term = at.in(1).contents.get();
      contents.declaredShape = term && term->declaredShape.shape == contents.declaredShape.shape
                                   ? contents.declaredShape.join(term->declaredShape)
                                   : Fact::unknown();
    });
  };
  rules["TensorListResize"] = [](Inference& at) { changeLength(at, at.integer(1).value_or(-1), true); };
  rules["TensorListPopBack"] = [](Inference& at) {
    changeLength(at, at.in(0).contents ? at.in(0).contents->length - 1 : -1, false);
    at.out.back() = readFact(at, 1, false);
  };
  rules["TensorListGetItem"] = [](Inference& at) { at.out[0] = readFact(at, 2, false).shapeOnly(); };
  rules["TensorListStack"] = [](Inference& at) {
    int64_t length = std::max<int64_t>(intAttribute(at.op, "num_elements", -1), -1);
    giveRows(at, readFact(at, 1, true), length < 0 && at.in(0).contents ? at.in(0).contents->length : length);
  };
  rules["TensorListGather"] = [](Inference& at) {
    giveRows(at, readFact(at, 2, true), elementCount(at.shape(1)));
  };
  rules["TensorListConcatV2"] =
      rules["TensorListConcat"] = [](Inference& at) { at.out.back() = Fact::ofShape({-1}); };
  // Never a constant: a failing write that feeds only the length still fails.
  rules["TensorListLength"] = [](Inference& at) { at.give({}); };
  rules["TensorListElementShape"] = [](Inference& at) {
    if (const Contents* contents = at.in(0).contents.get(); contents && contents->declaredShape.reached) {
      at.give(contents->declaredShape.shape);
      at.out[0].integers = contents->declaredShape.integers;
      at.out[0].isShape = true;
      if (contents->declaredShape.shape == Shape{0})
        at.out[0].constant = runtime::Tensor(dtypeOf(at.op->getResult(0)), {0});
    }
  };

  rules["OptionalNone"] = [](Inference& at) { at.out[0] = Fact::holding({}); };
  rules["OptionalFromValue"] = [](Inference& at) {
    at.give({});
    if (at.operands.size() == 1)
      at.out[0] = Fact::holding({.dtype = dtypeOf(at.op->getOperand(0)), .item = stored(at.in(0))});
  };
  rules["OptionalGetValue"] = rules["ReadVariableOp"] = giveContent;
}

} // namespace tensorspool
