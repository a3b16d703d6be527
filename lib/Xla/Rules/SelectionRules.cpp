// Ops whose values decide how long their results are. Each gives a padded vector, or rows, with a count.
#include "Step.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// With the first `count` axes as one.
Item withRows(Step& at, Item tensor, int count) {
  if (count == 1)
    return tensor;
  tensor = at.pinShape(tensor);
  ArrayRef<int64_t> dims = tensor.bounds;
  return Item::tensor(at.b.reshape(
      tensor.data, concatenated(llvm::product_of(dims.take_front(count)), dims.drop_front(count))));
}

Item rowsAt(Builder& b, const Item& tensor, const Int& places, int64_t bound, const Int& count) {
  SmallVector<Int> sizes(tensor.numbers);
  sizes[0] = count;
  return Item::tensor(b.take(tensor.data, 0, places, {bound}), sizes);
}

Int asFlags(Builder& b, const Bool& truths, int64_t count) { return b.spread(select(truths, 1, 0), {count}); }

/// A stable sort brings equal elements together, with the earliest of them first.
Items uniqueElements(Step& at, const Item& input) {
  Builder& b = at.b;
  at.check(input.rank() == 1, "unique expects a 1D vector.");
  int64_t n = input.bounds[0];
  Type index = at.resultType(1);
  Items results{input, Item::tensor(b.blank({0}, index)), Item::tensor(b.blank({0}, index))};
  if (n > 0) {
    Value keys = input.dtype.isInteger()
                     ? b.convert(input.data, input.dtype.isInteger(64) ? b.getI64Type() : b.getI32Type())
                     : input.data;
    Operation* sort =
        b.op("TopKV2", {keys.getType(), RankedTensorType::get({n}, b.getI32Type())}, {keys, b.scalar(n)});
    Value sorted = sort->getResult(0);
    Int order(&b, sort->getResult(1), 0, n - 1), places = b.iota(n);
    auto lookUp = [&](const Int& table, const Int& where) {
      return Int(&b, b.take(b.valueOf(table, {n}), 0, where, {n}));
    };
    auto spread = [&](const Int& values, const Int& where) {
      return Int(&b, b.segments("UnsortedSegmentSum", b.valueOf(values, {n}), where, n));
    };
    Int starts =
        asFlags(b, places < 1 || b.test("NotEqual", {sorted, b.take(sorted, 0, places - 1, {n})}), n);
    Int group = b.runningSum(starts, n) + starts - 1, earliest = spread(order * starts, group);
    Bool isReal = inside(b, input);
    Int isFirst = asFlags(b, spread(starts, order) > 0 && isReal, n), count = b.sum(isFirst, n);
    Int number = spread(lookUp(b.runningSum(isFirst, n), lookUp(earliest, group)), order);
    results = {rowsAt(b, input, b.placesOf(isFirst, n), n, count),
               Item::tensor(b.convert(number.value, index), input.numbers),
               Item::tensor(b.convert(spread(1, select(isReal, number, -1)).value, index), count)};
  }
  results.resize(at.op->getNumResults());
  return results;
}

/// Along an axis, each slice stands for the place of the first that equals it.
Outcome unique(Step& at) {
  Builder& b = at.b;
  Integers axes = at.operands.size() > 1 ? at.pinned(1) : Integers();
  at.check(axes.size() <= 1, "axis does not support input tensors larger than 1 elements");
  int axis = axes.empty() ? 0 : at.axis(axes[0], at.in(0).rank());
  if (axes.empty() || at.in(0).rank() == 1)
    return uniqueElements(at, at.in(0));
  Item input = at.pinShape(at.in(0));
  int64_t n = input.bounds[axis], outer = llvm::product_of(ArrayRef(input.bounds).take_front(axis)),
          inner = llvm::product_of(ArrayRef(input.bounds).drop_front(axis + 1));
  Bool isSame = b.test(
      "Equal", {b.reshape(input.data, {outer, n, 1, inner}), b.reshape(input.data, {outer, 1, n, inner})});
  isSame.value = b.reshape(b.reduce("All", isSame.value, {0, 3}), {n, n});
  Value firsts = b.reduce("Min", b.valueOf(select(isSame, b.iota(n), widened(b.iota(n), 1)), {n, n}), 1);
  Items results = uniqueElements(at, Item::tensor(b.reshape(firsts, {n})));
  results[0] = gather(at, input, results[0], axis);
  return results;
}

Outcome partition(Step& at) {
  Builder& b = at.b;
  int rank = at.in(1).rank();
  at.check(rank <= at.in(0).rank(), "data.shape must start with partitions.shape");
  for (auto [size, other] : llvm::zip(at.in(0).numbers, at.in(1).numbers))
    at.check(equal(size, other), "data.shape must start with partitions.shape");
  Item rows = withRows(at, at.in(0), rank), labels = withRows(at, at.in(1), rank);
  int64_t n = labels.bounds[0], parts = at.op->getNumResults();
  if (n == 0)
    return Items(parts, rowsAt(b, rows, 0, 0, 0));
  Int label = integersOf(b, labels);
  at.checkIndices(label, inside(b, labels), parts, "a set of partitions");
  Items results;
  for (int64_t part = 0; part < parts; ++part) {
    Int flags = asFlags(b, equal(label, part) && inside(b, labels), n);
    results.push_back(rowsAt(b, rows, b.placesOf(flags, n), n, b.sum(flags, n)));
  }
  return results;
}

/// The gradients of reductions stitch shapes, whose elements must not be lost from sight.
Outcome stitchShape(Step& at, size_t count) {
  SmallVector<Int> elements;
  for (size_t index = 0; index < count; ++index) {
    const Item& values = at.in(count + index);
    std::optional<Integers> places = constantIntegers(at.in(index).data);
    if (!places || !values.isStatic() || !values.dtype.isSignlessInteger(32) ||
        values.bounds != at.in(index).bounds ||
        llvm::any_of(*places, [](int64_t place) { return place < 0 || place >= kMostElements; }))
      return {};
    for (auto [place, element] : llvm::zip(*places, elementsOf(at.b, values))) {
      elements.resize(std::max<size_t>(elements.size(), place + 1), 0);
      elements[place] = element;
    }
  }
  return give(tensorOf(at.b, elements, {std::ssize(elements)}, at.resultType()));
}

/// The last row for an index wins.
Outcome stitch(Step& at) {
  Builder& b = at.b;
  size_t count = at.operands.size() / 2;
  if (Outcome shape = stitchShape(at, count))
    return shape;
  SmallVector<Value> allPlaces, allRows;
  Item common;
  Int length = 0;
  int64_t total = 0;
  for (size_t index = 0; index < count; ++index) {
    int rank = at.in(index).rank();
    at.check(rank <= at.in(count + index).rank(),
             "The shape of the data must start with that of its indices");
    for (auto [size, other] : llvm::zip(at.in(index).numbers, at.in(count + index).numbers))
      at.check(equal(size, other), "The shape of the data must start with that of its indices");
    Item indices = withRows(at, at.in(index), rank), rows = withRows(at, at.in(count + index), rank);
    if (!common)
      common = rows;
    at.check(rows.rank() == common.rank(), "The rows of all inputs must have one shape");
    for (auto [size, other] : llvm::drop_begin(llvm::zip(rows.numbers, common.numbers)))
      at.check(equal(size, other), "The rows of all inputs must have one shape");
    int64_t n = indices.bounds[0];
    if (n == 0)
      continue;
    Int places = integersOf(b, indices);
    at.checkIndices(places, inside(b, indices), INT32_MAX, "a stitched tensor");
    std::optional<Integers> known = indices.isStatic() ? constantIntegers(indices.data) : std::nullopt;
    places = select(inside(b, indices), places, -1);
    length = max(length,
                 (known ? Int(*llvm::max_element(*known)) : largest(places)).within(-1, INT32_MAX - 1) + 1);
    total += common.bounds[0] = n;
    allPlaces.push_back(b.valueOf(places, {n}));
    allRows.push_back(b.fit(rows.data, common.bounds));
  }
  if (total == 0)
    return give(rowsAt(b, common, 0, 0, 0));
  auto joined = [&](SmallVector<Value> pieces) {
    Dims dims = dimsOf(pieces[0]);
    dims[0] = total;
    pieces.push_back(b.scalar(0));
    return pieces.size() == 2 ? pieces[0]
                              : b.shaped("ConcatV2", dims, typeOf(pieces[0]).getElementType(), pieces);
  };
  int64_t bound = length.known() ? length.low : at.boundFor(length, total);
  Int winner(&b, b.segments("UnsortedSegmentMax", b.valueOf(b.iota(total), {total}),
                            Int(&b, joined(allPlaces)), bound));
  common.data = joined(allRows);
  Item result = rowsAt(b, common, winner, bound, length);
  result.data = b.choose(widened(winner >= 0, result.rank() - 1), result.data, b.blank({}, result.dtype));
  return give(result);
}

/// Of each box with the one at an index. A box is two opposite corners, each (y, x).
Value intersectionOverUnion(Builder& b, Value boxes, const Int& index) {
  Type dtype = b.getF32Type();
  Value zero = b.number(0, dtype), area, shared;
  for (int axis = 0; axis < 2; ++axis) {
    Value one = b.take(boxes, 1, axis, {}), other = b.take(boxes, 1, axis + 2, {});
    Value low = b.apply("Minimum", {one, other}), high = b.apply("Maximum", {one, other});
    Value side = b.apply("Sub", {high, low});
    Value overlap =
        b.apply("Maximum", {b.apply("Sub", {b.apply("Minimum", {high, b.take(high, 0, index, {})}),
                                            b.apply("Maximum", {low, b.take(low, 0, index, {})})}),
                            zero});
    area = area ? b.apply("Mul", {area, side}) : side;
    shared = shared ? b.apply("Mul", {shared, overlap}) : overlap;
  }
  Value own = b.take(area, 0, index, {});
  return b.choose(b.test("LessEqual", {area, zero}) || b.test("LessEqual", {own, zero}), zero,
                  b.apply("RealDiv", {shared, b.apply("Sub", {b.add(area, own), shared})}));
}

/// Each step takes the best box that is left, and rules out those that overlap it.
Outcome suppress(Step& at) {
  Builder& b = at.b;
  const Item &boxes = at.in(0), &scores = at.in(1);
  Type real = b.getF32Type();
  at.check(boxes.rank() == 2, "boxes must be 2-D");
  at.check(equal(boxes.numbers[1], 4), "boxes must have 4 columns");
  at.check(scores.rank() == 1, "scores must be 1-D");
  at.check(equal(scores.numbers[0], boxes.numbers[0]), "scores has incompatible shape");
  auto threshold = [&](size_t index, double otherwise) {
    if (index >= at.operands.size())
      return b.number(otherwise, real);
    at.check(at.in(index).rank() == 0, "A threshold must be a scalar");
    return b.convert(at.in(index).data, real);
  };
  Value overlap = threshold(3, 0), least = threshold(4, std::numeric_limits<float>::lowest());
  at.check(b.test("GreaterEqual", {overlap, b.number(0, real)}) &&
               b.test("LessEqual", {overlap, b.number(1, real)}),
           "iou_threshold must be in [0, 1]");
  if (at.operands.size() > 5)
    at.refuseUnless(b.test("Equal", {threshold(5, 0), b.number(0, real)}), "its suppression is soft");
  Int most = at.count(at.scalar(2), "output size must be non-negative, but is {}"), count = 0;
  int64_t n = scores.bounds[0], steps = std::min(n, most.high);
  Value chosen = b.blank({steps}, b.getI32Type());
  if (steps > 0) {
    Value corners = b.convert(b.fit(boxes.data, {n, 4}), real), worth = b.convert(scores.data, real);
    Value gone = b.number(-INFINITY, real);
    SmallVector<Value> start{b.choose(inside(b, scores) && b.test("Greater", {worth, least}), worth, gone),
                             chosen, b.scalar(0)};
    auto isLeft = [&](ValueRange state) {
      return Int(&b, state[2]) < most && any(b.test("Greater", {state[0], gone}));
    };
    SmallVector<Value> end = repeatWhile(b, start, isLeft, [&](ValueRange state) {
      Value best = b.reduce("Max", state[0], 0);
      Int index(
          &b, b.reshape(
                  b.reduce("Min", b.valueOf(select(b.test("Equal", {state[0], best}), b.iota(n), n), {n}), 0),
                  {}));
      Bool stays = b.test("LessEqual", {intersectionOverUnion(b, corners, index), overlap}) &&
                   !equal(b.iota(n), index);
      return SmallVector<Value>{b.choose(stays, state[0], gone),
                                b.setElement(state[1], b.position(state[2]), index.value),
                                (Int(&b, state[2]) + 1).value};
    });
    chosen = end[1];
    count = Int(&b, end[2], 0, steps);
  }
  bool pads = boolAttribute(at.op, "pad_to_max_output_size");
  int64_t bound = pads ? at.pin(most) : steps;
  Items results{Item::tensor(b.fit(chosen, 0, bound), pads ? Int(bound) : count)};
  if (at.op->getNumResults() > 2) {
    Value taken = b.take(scores.data, 0, Int(&b, results[0].data), {bound});
    results.push_back(
        Item::tensor(b.broadcast(b.choose(b.below(count, bound), taken, b.blank({}, scores.dtype)), {bound}),
                     results[0].numbers));
  }
  if (at.op->getNumResults() > 1)
    results.push_back(tensorOf(b, count, {}, b.getI32Type()));
  return results;
}

} // namespace

void addSelectionRules(Rules& rules) {
  for (const char* name : {"Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"})
    rules[name] = unique;
  rules["DynamicPartition"] = partition;
  rules["DynamicStitch"] = rules["ParallelDynamicStitch"] = stitch;
  for (const char* name :
       {"NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4", "NonMaxSuppressionV5"})
    rules[name] = suppress;
}

} // namespace tensorspool::xla
