// `tf.map_fn` over the rows of a ragged tensor, which it encodes as a vector of variants.
#include "Lists.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

constexpr StringLiteral kTooRagged = "its tensor has more than one ragged axis";

/// The differences between the row splits in an operand.
Item rowLengths(Step& at, size_t operand) {
  Builder& b = at.b;
  Item splits = at.pinShape(at.in(operand));
  at.check(splits.rank() == 1 && splits.bounds[0] > 0, "The row splits must be a vector that is not empty");
  int64_t count = splits.bounds[0] - 1;
  return Item::tensor(
      b.apply("Sub", {b.slice(splits.data, b.vector({1}), {count}), b.fit(splits.data, 0, count)}));
}

Outcome toVariant(Step& at) {
  bool batched = boolAttribute(at.op, "batched_input");
  if (at.operands.size() != (batched ? 2 : 1))
    refuse(kTooRagged);
  if (!batched)
    return give(Item::of(Item::Row, {}, {at.in(0)}));

  Item lengths = rowLengths(at, 0);
  Slots rows = splitRows(at, at.in(1), lengths);
  rows.maybe.parts[0] = Item::of(Item::Row, {}, {rows.maybe.parts[0]});
  return give(
      Item::of(Item::Rows, {}, {List(at.resultType(), {0}, lengths.bounds[0], rows.bound, rows.maybe)}));
}

Outcome fromVariant(Step& at) {
  Builder& b = at.b;
  const Item& encoded = at.operands.front();
  if (at.op->getNumResults() != (encoded.kind == Item::Rows ? 2 : 1))
    refuse(kTooRagged);
  if (encoded.kind != Item::Rows)
    return give(at.in(0, Item::Row).parts[0]);

  Slots rows = List(encoded.parts[0]).all();
  at.refuseUnless(!rows.active(b) || rows.isSet(), "a row of its ragged tensor is unset");
  rows.maybe = setSlot(rows.maybe.part(0).part(0));
  Items joined = concatSlots(at, rows, at.resultType(1), {}, nullptr);
  Int lengths = select(rows.active(b), b.toInt(joined[1].data), 0);
  Int splits =
      b.runningSum(lengths.with(b.fit(b.valueOf(lengths, {rows.bound}), 0, rows.bound + 1)), rows.bound + 1);
  return Items{Item::tensor(b.convert(b.valueOf(splits, {rows.bound + 1}), at.resultType(0)),
                            (rows.count + 1).within(1)),
               joined[0]};
}

/// Joins the gradients of the rows. One that has none counts as zeros.
Outcome toVariantGradient(Step& at) {
  const Item& encoded = at.operands.front();
  SmallVector<Int> sizes = at.vector(2);
  Item values;
  if (encoded.kind == Item::Rows) {
    Slots rows = List(encoded.parts[0]).all();
    rows.maybe.parts = {rows.maybe.part(0).part(0)};
    Item lengths = rowLengths(at, 1);
    values = concatSlots(at, rows, at.resultType(), {std::ssize(sizes), sizes}, &lengths)[0];
  } else {
    values = at.in(0, Item::Row).parts[0];
  }
  at.check(Partial::of(values).fits({std::ssize(sizes), sizes}),
           "The gradients do not fit the shape of the values");
  for (auto [size, wanted] : llvm::zip(values.numbers, sizes))
    size = wanted.known() ? wanted : size;
  return give(values);
}

} // namespace

void addRaggedRules(Rules& rules) {
  rules["RaggedTensorToVariant"] = toVariant;
  rules["RaggedTensorToVariantGradient"] = toVariantGradient;
  rules["RaggedTensorFromVariant"] = fromVariant;
}

} // namespace tensorspool::xla
