// Ops that take indices. XLA clamps or drops a bad one, so each is checked as TensorFlow's kernel checks it.
#include "Step.h"
#include "tensorspool/Analysis/Slicing.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// What a slice takes along one axis of its input.
struct Span {
  Int start, count;
  int64_t stride = 1;
};

struct Slicing {
  SmallVector<Span> spans;
  SmallVector<Int> sizes;      ///< Of the result.
  SmallVector<int> spanOfAxis; ///< For each axis of the result; -1 for a new one.

  bool isBlock() const {
    return llvm::all_of(spans, [](const Span& span) { return span.count.known() && span.stride == 1; });
  }
  bool isKnown() const {
    return llvm::all_of(spans, [](const Span& span) { return span.count.known() && span.start.known(); });
  }
  Dims blockDims() const {
    return llvm::map_to_vector<4>(spans, [](const Span& span) { return span.count.low; });
  }
  Value corner(Builder& b, ArrayRef<int64_t> dims) const {
    SmallVector<Int> starts;
    for (auto [span, dim] : llvm::zip(spans, dims))
      starts.push_back(clamp(span.start, 0, std::max<int64_t>(dim - span.count.low, 0)));
    return b.pack(starts);
  }
};

/// Reads the begin, end and strides that follow the first operand.
std::optional<Slicing> stridedSlicing(Step& at, ArrayRef<Int> sizes) {
  SmallVector<Int> begins = at.vector(1), ends = at.vector(2);
  Integers strides = at.pinned(3);
  auto steps = sliceSteps(at.op, sizes.size(), strides);
  if (!steps || begins.size() != strides.size() || ends.size() != strides.size())
    return {};
  Slicing slicing;
  for (const SliceStep& step : *steps) {
    if (step.kind == SliceStep::NewAxis) {
      slicing.sizes.push_back(1);
      slicing.spanOfAxis.push_back(-1);
      continue;
    }
    Int size = sizes[slicing.spans.size()];
    auto fromStart = [&](const Int& index) {
      return select(index < 0, index.within(INT32_MIN, -1) + size, index.within(0));
    };
    if (step.kind == SliceStep::Index) {
      Int index = begins[step.begin];
      at.check(index >= 0 - size && index < size,
               "slice index {} of dimension " + Twine(slicing.spans.size()) + " out of bounds.", index);
      slicing.spans.push_back({select(index < 0, index + size, index), 1});
      continue;
    }
    bool forward = step.stride > 0;
    Int least = forward ? 0 : -1, most = size + least;
    auto limit = [&](int position, ArrayRef<Int> given, bool isLow) {
      return position < 0 ? (isLow ? least : most) : clamp(fromStart(given[position]), least, most);
    };
    Int first = limit(step.begin, begins, forward), last = limit(step.end, ends, !forward);
    Int count = divideUp(max(forward ? last - first : first - last, 0), std::abs(step.stride));
    slicing.spanOfAxis.push_back(slicing.spans.size());
    slicing.sizes.push_back(count);
    slicing.spans.push_back({first, count, step.stride});
  }
  return slicing;
}

Item applySlicing(Step& at, const Item& input, const Slicing& slicing) {
  Builder& b = at.b;
  Value data = input.data;
  if (slicing.isBlock() && llvm::equal(slicing.blockDims(), input.bounds, std::less_equal())) {
    data = b.slice(data, slicing.corner(b, input.bounds), slicing.blockDims());
  } else {
    for (auto [axis, span] : llvm::enumerate(slicing.spans)) {
      bool isPrefix = span.start.is(0) && span.stride == 1;
      int64_t bound = span.count.known() ? span.count.low
                      : isPrefix && span.count.sameAs(input.numbers[axis])
                          ? input.bounds[axis]
                          : at.boundFor(span.count.within(0, input.bounds[axis]));
      data = isPrefix ? b.fit(data, axis, bound)
                      : b.take(data, axis, span.start + b.iota(bound) * span.stride, {bound});
    }
  }
  Dims bounds =
      llvm::map_to_vector<4>(slicing.spanOfAxis, [&](int span) { return span < 0 ? 1 : dimsOf(data)[span]; });
  return Item::tensor(b.reshape(data, bounds), slicing.sizes);
}

Outcome stridedSlice(Step& at) {
  const Item& input = at.in(0);
  std::optional<Slicing> slicing = stridedSlicing(at, input.numbers);
  if (!slicing || (input.isStatic() && llvm::all_of(ArrayRef(at.operands).drop_front(), [](const Item& item) {
                     return constantOf(item.data) != nullptr;
                   })))
    return {};
  return give(applySlicing(at, input, *slicing));
}

/// Moves the elements of a slice along one axis to their places among the `extent` from `first` on. Also
/// gives which of those places the slice has.
std::pair<Value, Bool> spreadAlong(Builder& b, Value data, int axis, const Span& span, const Int& first,
                                   int64_t extent) {
  int64_t stride = std::abs(span.stride);
  Int places = first + b.iota(extent), distance = span.stride > 0 ? places - span.start : span.start - places;
  Int from = distance / stride;
  Bool isTaken = from >= 0 && from < span.count && equal(from * stride, distance);
  return {b.take(data, axis, from, {extent}), widened(isTaken, typeOf(data).getRank() - 1 - axis)};
}

/// The gradient of a slice that is padded, or that is taken from a padded tensor.
Outcome spreadGradient(Step& at) {
  Builder& b = at.b;
  SmallVector<Int> sizes = at.vector(0);
  for (Int& size : sizes)
    size = at.count(size, "Dimension {} must be >= 0");
  std::optional<Slicing> slicing = stridedSlicing(at, sizes);
  const Item& update = at.in(4);
  if (!slicing || std::ssize(slicing->sizes) != update.rank() || llvm::is_contained(update.bounds, 0))
    return {};
  Dims dims(sizes.size(), 1);
  for (auto [size, given, span, bound] :
       llvm::zip(slicing->sizes, update.numbers, slicing->spanOfAxis, update.bounds)) {
    at.check(equal(size, given), "The gradient does not have the shape of the slice");
    if (span >= 0)
      dims[span] = bound;
    else if (bound != 1)
      return {};
  }
  Value data = b.reshape(update.data, dims);
  for (auto [axis, span] : llvm::enumerate(slicing->spans)) {
    int64_t bound = at.boundFor(sizes[axis]);
    if (span.start.is(0) && span.stride == 1 && span.count.sameAs(sizes[axis])) {
      data = b.fit(data, axis, bound);
      continue;
    }
    auto [spread, isTaken] = spreadAlong(b, data, axis, span, 0, bound);
    data = b.broadcast(b.choose(isTaken, spread, b.blank({}, update.dtype)), dimsOf(spread));
  }
  return give(Item::tensor(data, sizes));
}

Outcome sliceGradient(Step& at) {
  Builder& b = at.b;
  const Item& update = at.in(4);
  if (!update.isStatic() || !allKnown(at.vector(0)))
    return spreadGradient(at);
  Dims dims = at.pinned(0);
  at.check(llvm::all_of(dims, [](int64_t dim) { return dim >= 0; }), "A dimension is negative");
  std::optional<Slicing> slicing = stridedSlicing(at, llvm::to_vector_of<Int>(dims));
  if (slicing && !slicing->isKnown() && !slicing->isBlock())
    return spreadGradient(at);
  if (!slicing || !slicing->isBlock() ||
      !llvm::equal(slicing->sizes, update.numbers, std::mem_fn(&Int::sameAs)))
    return {};
  Value target = b.blank(dims, update.dtype);
  return give(Item::tensor(
      b.value("XlaDynamicUpdateSlice", target.getType(),
              {target, b.reshape(update.data, slicing->blockDims()), slicing->corner(b, dims)})));
}

/// The last operand as the slice takes it, with an axis for each span. A size of its own that cannot be
/// broadcast becomes that of the span.
Value valueForSlice(Step& at, Slicing& slicing) {
  Item value = at.in(4);
  while (value.rank() > std::ssize(slicing.sizes) && value.numbers[0].is(1))
    value = Item::tensor(at.b.take(value.data, 0, 0, {}), ArrayRef(value.numbers).drop_front());
  for (auto [size, span, own] : llvm::zip(llvm::reverse(slicing.sizes), llvm::reverse(slicing.spanOfAxis),
                                          llvm::reverse(value.numbers)))
    if (span >= 0 && own.known() && !own.is(1)) {
      at.check(equal(size, own), "Cannot broadcast the value to a slice of size {}", size);
      size = slicing.spans[span].count = own;
    }
  value = broadcastItem(at, value, slicing.sizes);
  Dims dims(slicing.spans.size(), 1);
  for (auto [span, bound] : llvm::zip(slicing.spanOfAxis, value.bounds))
    if (span >= 0)
      dims[span] = bound;
  return at.b.reshape(value.data, dims);
}

Outcome slice(Step& at) {
  const Item& input = at.in(0);
  SmallVector<Int> starts = at.vector(1), counts = at.vector(2);
  at.check(std::ssize(starts) == input.rank() && std::ssize(counts) == input.rank(),
           "Expected begin and size to have the rank of the input");
  Slicing slicing;
  for (auto [start, given, size] : llvm::zip(starts, counts, input.numbers)) {
    Int count = select(equal(given, -1), size - start, given);
    at.check(start >= 0 && start <= size && count >= 0 && count <= size - start,
             "A slice that starts at {} does not lie within the tensor", start);
    slicing.spanOfAxis.push_back(slicing.spans.size());
    slicing.sizes.push_back(count.within(0));
    slicing.spans.push_back({start, count.within(0)});
  }
  if (input.isStatic() && slicing.isKnown())
    return {};
  return give(applySlicing(at, input, slicing));
}

Outcome gatherV2(Step& at) {
  const Item &params = at.in(0), &indices = at.in(1);
  int axis = at.axis(at.operands.size() > 2 ? at.pin(at.scalar(2)) : 0, params.rank());
  bool isConstant = constantOf(params.data) && constantOf(indices.data);
  if (intAttribute(at.op, "batch_dims") == 0 && !isConstant)
    return give(gather(at, params, indices, axis));
  int64_t batch = intAttribute(at.op, "batch_dims");
  for (auto [size, other] : llvm::zip(
           ArrayRef(indices.numbers).take_front(batch < 0 ? batch + indices.rank() : batch), params.numbers))
    at.check(equal(size, other), "The batch dimensions of the tensor and of the indices differ");
  at.checkIndices(integersOf(at.b, indices), inside(at.b, indices), params.numbers[axis], "an axis");
  return {};
}

Outcome checkSegments(Step& at) {
  Int ids = integersOf(at.b, at.in(1));
  at.checkIndices(ids, inside(at.b, at.in(1)) && ids >= 0, at.scalar(2), "a set of segments");
  if (tfName(at.op).ends_with("Min") || tfName(at.op).ends_with("Max"))
    refuseNan(at, at.in(0));
  // Rows that are padding go to no segment.
  const Item& rows = at.in(0);
  if ((rows.isStatic() && at.scalar(2).known()) || at.in(1).rank() != 1 || rows.rank() == 0 ||
      rows.bounds[0] == 0 || at.in(1).bounds[0] == 0)
    return {};
  Builder& b = at.b;
  at.check(equal(rows.numbers[0], at.in(1).numbers[0]), "data.shape does not start with segment_ids.shape");
  SmallVector<Int> sizes(rows.numbers);
  sizes[0] = at.count(at.scalar(2), "Input num_segments == {} must not be negative.");
  return give(Item::tensor(b.segments(tfName(at.op), b.fit(rows.data, 0, at.in(1).bounds[0]),
                                      select(inside(b, at.in(1)), ids, -1), at.boundFor(sizes[0])),
                           sizes));
}

Outcome gatherNd(Step& at) {
  const Item &params = at.in(0), &indices = at.in(1);
  checkCoordinates(at, indices, params.numbers);
  if (params.isStatic() && llvm::is_contained(params.bounds, 0))
    at.check(!any(inside(at.b, indices)), "Requested more than 0 entries, but params is empty.");
  if ((params.isStatic() && indices.isStatic()) || !indices.numbers.back().known() ||
      llvm::is_contained(params.bounds, 0) || stringAttribute(at.op, "bad_indices_policy") == "IGNORE")
    return {};
  int64_t depth = indices.bounds.back();
  SmallVector<Int> sizes(ArrayRef(indices.numbers).drop_back());
  llvm::append_range(sizes, ArrayRef(params.numbers).drop_front(depth));
  return give(applyOp(
      at, {params.data, indices.data},
      concatenated(ArrayRef(indices.bounds).drop_back(), ArrayRef(params.bounds).drop_front(depth)), sizes));
}

Outcome scatterIntoTensor(Step& at) {
  StringRef ending = tfName(at.op).split("Scatter").second;
  checkCoordinates(at, at.in(1), at.in(0).numbers);
  if (at.in(1).rank() > 1 && !(at.in(0).isStatic() && at.in(1).isStatic() && at.in(2).isStatic()))
    return give(scattered(at, ending, at.in(0), at.in(1), at.in(2), true));
  if (ending == "Min" || ending == "Max")
    refuseNan(at, {at.in(0), at.in(2)});
  return {};
}

Outcome scatterIntoZeros(Step& at) {
  SmallVector<Int> sizes = at.vector(2);
  const Item &indices = at.in(0), &updates = at.in(1);
  checkCoordinates(at, indices, sizes);
  if (indices.rank() == 1 || (indices.isStatic() && updates.isStatic() && allKnown(sizes)))
    return {};
  Item zeros = broadcastItem(at, Item::tensor(at.b.blank({}, updates.dtype)), sizes);
  return give(scattered(at, "Add", zeros, indices, updates, true));
}

} // namespace

Item withSlice(Step& at, const Item& target, const Bool& isMade) {
  Builder& b = at.b;
  std::optional<Slicing> slicing = stridedSlicing(at, target.numbers);
  at.check(slicing.has_value(), "The begin, end and strides do not describe a slice of the tensor");
  at.check(at.in(4).dtype == target.dtype, "The value must have the dtype of what it is assigned to");
  Value data = valueForSlice(at, *slicing);
  if (llvm::is_contained(dimsOf(data), 0) || llvm::is_contained(target.bounds, 0))
    return target;
  // Only a window around the slice is written, which XLA does in place.
  SmallVector<Int> corner;
  Bool isWritten = isMade;
  for (auto [axis, span, dim] : llvm::enumerate(slicing->spans, target.bounds)) {
    int64_t bound = dimsOf(data)[axis];
    int64_t extent = std::min(dim, (bound - 1) * std::min(std::abs(span.stride), dim) + 1);
    Int lowest = span.stride > 0 ? span.start : span.start - (extent - 1);
    corner.push_back(clamp(lowest, 0, dim - extent));
    if (span.stride == 1 && span.count.is(extent))
      continue;
    auto [spread, isTaken] = spreadAlong(b, data, axis, span, corner.back(), extent);
    data = spread;
    isWritten = isWritten && isTaken;
  }
  Value start = b.pack(corner);
  data = b.choose(isWritten, data, b.slice(target.data, start, dimsOf(data)));
  return Item::tensor(
      corner.empty() ? data
                     : b.value("XlaDynamicUpdateSlice", target.data.getType(), {target.data, data, start}),
      target.numbers);
}

Item scattered(Step& at, StringRef ending, const Item& target, const Item& indices, const Item& updates,
               const Bool& isMade) {
  Builder& b = at.b;
  int64_t depth = at.pin(indices.numbers.back());
  Item places = indices;
  places.numbers.back() = places.bounds.back() = depth;
  places = Item::tensor(b.fit(places.data, places.bounds), places.numbers);
  SmallVector<Int> sizes(ArrayRef(places.numbers).drop_back());
  llvm::append_range(sizes, ArrayRef(target.numbers).drop_front(depth));
  StringRef message = "The updates must have the shape of the indices and then of a slice";
  at.check(updates.dtype == target.dtype && updates.rank() == std::ssize(sizes), message);
  for (auto [size, given] : llvm::zip(sizes, updates.numbers))
    at.check(equal(size, given), message);
  if (ending == "Min" || ending == "Max")
    refuseNan(at, {target, updates});
  Dims bounds = concatenated(ArrayRef(places.bounds).drop_back(), ArrayRef(target.bounds).drop_front(depth));
  if (llvm::is_contained(bounds, 0) || llvm::is_contained(target.bounds, 0))
    return target;
  // XLA drops an update whose index is out of range.
  Value coordinates =
      depth == 0 ? at.pinShape(places).data
                 : b.valueOf(select(inside(b, places) && isMade, b.toInt(places.data), -1), places.bounds);
  bounds = concatenated(ArrayRef<int64_t>(dimsOf(coordinates)).drop_back(),
                        ArrayRef(target.bounds).drop_front(depth));
  Value data = b.value(("TensorScatter" + ending).str(), target.data.getType(),
                       {target.data, coordinates, b.fit(updates.data, bounds)});
  return Item::tensor(depth == 0 ? b.choose(isMade, data, target.data) : data, target.numbers);
}

void checkCoordinates(Step& at, const Item& given, ArrayRef<Int> sizes) {
  Builder& b = at.b;
  Item indices = given.rank() > 0 && given.numbers.back().known() ? given : at.pinShape(given);
  size_t depth = indices.rank() > 0 ? indices.bounds.back() : 0;
  at.check(indices.rank() > 0 && depth <= sizes.size(),
           "The indices have more coordinates than the tensor has axes");
  if (depth > 0 && stringAttribute(at.op, "bad_indices_policy") != "IGNORE")
    at.checkIndices(integersOf(b, indices), inside(b, indices), Int(&b, b.pack(sizes.take_front(depth)), 0),
                    "an axis");
}

Item gather(Step& at, const Item& params, const Item& indices, int axis) {
  at.check(axis < params.rank(), "The tensor to gather from must be at least a vector");
  Int picks = integersOf(at.b, indices);
  at.checkIndices(picks, inside(at.b, indices), params.numbers[axis], "an axis");
  SmallVector<Int> sizes(params.numbers);
  sizes.insert(sizes.erase(sizes.begin() + axis), indices.numbers.begin(), indices.numbers.end());
  return Item::tensor(at.b.take(params.data, axis, picks, indices.bounds), sizes);
}

void addIndexingRules(Rules& rules) {
  rules["StridedSlice"] = stridedSlice;
  rules["StridedSliceGrad"] = sliceGradient;
  rules["TensorStridedSliceUpdate"] = [](Step& at) { return give(withSlice(at, at.in(0), true)); };
  rules["Slice"] = slice;
  rules["GatherV2"] = rules["Gather"] = gatherV2;
  rules["GatherNd"] = gatherNd;
  for (std::string ending : {"Add", "Sub", "Min", "Max", "Update"})
    rules["TensorScatter" + ending] = scatterIntoTensor;
  rules["ScatterNd"] = scatterIntoZeros;
  for (const char* name :
       {"UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMin", "UnsortedSegmentMax"})
    rules[name] = checkSegments;
}

} // namespace tensorspool::xla
