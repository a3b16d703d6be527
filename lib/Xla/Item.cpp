#include "Item.h"

#include "tensorspool/runtime/Error.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

Int hull(const Int& a, const Int& b, bool widen) {
  int64_t low = std::min(a.low, b.low), high = std::max(a.high, b.high);
  // Flags stay flags, and counts stay positive.
  if (widen && low < a.low)
    low = low >= 0 ? 0 : INT32_MIN;
  if (widen && high > a.high)
    high = high <= 1 ? 1 : INT32_MAX;
  return {nullptr, {}, low, high};
}

bool sameRanges(ArrayRef<Int> a, ArrayRef<Int> b) {
  return llvm::equal(a, b, [](const Int& x, const Int& y) { return x.low == y.low && x.high == y.high; });
}

void requireAlike(const Layout& a, const Layout& b) {
  using runtime::Code;
  if (a.kind != b.kind || a.dtype != b.dtype)
    runtime::fail(Code::Unimplemented,
                  "values of different types meet in one array, loop variable or branch result");
  if (a.rank() != b.rank())
    runtime::fail(Code::Unimplemented, "tensors of ranks ", a.rank(), " and ", b.rank(),
                  " meet in one array, loop variable or branch result");
}

} // namespace

Item Item::tensor(Value data) {
  Item item = tensor(data, llvm::to_vector_of<Int>(dimsOf(data)));
  if (item.dtype.isSignlessInteger() && typeOf(data).getNumElements() <= kMostElements)
    if (auto numbers = decompose::constantIntegers(data); numbers && llvm::all_of(*numbers, llvm::isInt<32>))
      item.elements.assign(numbers->begin(), numbers->end());
  return item;
}

Item Item::tensor(Value data, ArrayRef<Int> sizes) {
  return {Tensor, typeOf(data).getElementType(), Dims(typeOf(data).getShape().take_back(sizes.size())), data,
          SmallVector<Int>(sizes)};
}

Item Item::of(Kind kind, ArrayRef<Int> numbers, std::vector<Item> parts) {
  return {.kind = kind, .numbers = SmallVector<Int>(numbers), .parts = std::move(parts)};
}

const Item& Item::part(size_t index) const {
  static const Item unreached;
  return index < parts.size() ? parts[index] : unreached;
}

Layout join(const Layout& a, const Layout& b, bool widen) {
  if (!a || !b)
    return a ? join(a, a) : b ? join(b, b) : Layout();
  requireAlike(a, b);
  Layout layout{a.kind, a.dtype};
  for (auto [x, y] : llvm::zip(a.bounds, b.bounds))
    layout.bounds.push_back(std::max(x, y));
  for (size_t index = 0; index < std::max(a.numbers.size(), b.numbers.size()); ++index)
    layout.numbers.push_back(hull(a.number(index), b.number(index), widen));
  if (a.elements.size() == b.elements.size() && a.bounds == b.bounds)
    for (auto [x, y] : llvm::zip(a.elements, b.elements))
      layout.elements.push_back(hull(x, y, widen));
  for (size_t index = 0; index < std::max(a.parts.size(), b.parts.size()); ++index)
    layout.parts.push_back(join(a.part(index), b.part(index), widen));
  return layout;
}

bool sameLayout(const Layout& a, const Layout& b) {
  return a.kind == b.kind && a.bounds == b.bounds && sameRanges(a.numbers, b.numbers) &&
         sameRanges(a.elements, b.elements) && llvm::equal(a.parts, b.parts, sameLayout);
}

Item convert(Builder& b, const Item& item, const Layout& layout, ArrayRef<int64_t> lead) {
  Item result = layout;
  if (layout.kind == Item::Tensor)
    result.data =
        item ? b.fit(item.data, layout.bounds) : b.blank(concatenated(lead, layout.bounds), layout.dtype);
  for (auto [index, number] : llvm::enumerate(result.numbers))
    if (!number.known())
      number = {&b, b.valueOf(item ? item.number(index) : 0, lead), number.low, number.high};
  if (layout.kind != Item::List) {
    for (auto [index, part] : llvm::enumerate(result.parts))
      part = convert(b, item.part(index), part, lead);
    return result;
  }
  Item slots =
      convert(b, item.part(0), layout.part(0), concatenated(lead, item ? item.bounds : layout.bounds));
  result.parts[0] =
      mapLeaves(b, slots, [&](Value leaf) { return b.fit(leaf, lead.size(), layout.bounds[0]); });
  return result;
}

Item choose(Builder& b, const Bool& condition, const Item& yes, const Item& no, ArrayRef<int64_t> lead) {
  if (!condition.value)
    return condition.constant ? yes : no;
  Layout layout = join(yes, no);
  return zipLeaves(b, convert(b, yes, layout, lead), convert(b, no, layout, lead),
                   [&](Value left, Value right) {
                     return b.choose(widened(condition, typeOf(left).getRank() - lead.size()), left, right);
                   });
}

SmallVector<Value> leavesOf(const Item& item) {
  SmallVector<Value> leaves;
  if (item.kind == Item::Tensor)
    leaves.push_back(item.data);
  for (const Int& number : item.numbers)
    if (!number.known())
      leaves.push_back(number.value);
  for (const Item& part : item.parts)
    llvm::append_range(leaves, leavesOf(part));
  return leaves;
}

Item mapLeaves(Builder& b, const Layout& layout, function_ref<Value(Value)> replace) {
  Item item{layout.kind, layout.dtype, layout.bounds};
  if (layout.kind == Item::Tensor)
    item.data = replace(layout.data);
  for (const Int& number : layout.numbers)
    item.numbers.push_back(number.known() ? number : Int(&b, replace(number.value), number.low, number.high));
  for (const Int& element : layout.elements)
    item.elements.push_back(element.with({}));
  for (const Item& part : layout.parts)
    item.parts.push_back(mapLeaves(b, part, replace));
  return item;
}

Item zipLeaves(Builder& b, const Item& left, const Item& right, function_ref<Value(Value, Value)> combine) {
  SmallVector<Value> others = leavesOf(right);
  const Value* other = others.begin();
  return mapLeaves(b, left, [&](Value leaf) { return combine(leaf, *other++); });
}

SmallVector<Int> elementsOf(Builder& b, const Item& tensor) {
  SmallVector<Int> elements;
  int64_t count = typeOf(tensor.data).getNumElements();
  for (int64_t index = 0; index < count; ++index) {
    Int known = tensor.elements.empty() ? Int(&b, {}) : tensor.elements[index];
    if (!known.known() && !known.value) {
      Value scalar =
          tensor.rank() == 0 ? tensor.data : b.element(b.reshape(tensor.data, {count}), b.vector({index}));
      known = b.toInt(scalar).within(known.low, known.high);
    }
    elements.push_back(known);
  }
  return elements;
}

Item tensorOf(Builder& b, ArrayRef<Int> elements, ArrayRef<int64_t> dims, Type dtype) {
  Value data;
  if (allKnown(elements)) {
    auto numbers = llvm::map_to_vector(elements, [&](const Int& element) {
      return APInt(dtype.getIntOrFloatBitWidth(), element.low, /*isSigned=*/true);
    });
    data = b.constant(DenseElementsAttr::get(RankedTensorType::get(dims, dtype), numbers));
  } else {
    data = b.convert(dims.empty() ? elements[0].value : b.pack(elements), dtype);
  }
  Item item = Item::tensor(data);
  item.elements.assign(elements.begin(), elements.end());
  return item;
}

Int integersOf(Builder& b, const Item& tensor) {
  if (tensor.rank() == 0)
    return elementsOf(b, tensor)[0];
  Int integers = b.toInt(tensor.data);
  if (tensor.elements.empty())
    return integers;
  Int range = tensor.elements[0];
  for (const Int& element : tensor.elements)
    range = hull(range, element, false);
  return integers.within(range.low, range.high);
}

Bool insideAlong(Builder& b, const Item& tensor, int axis) {
  return widened(b.below(tensor.numbers[axis], tensor.bounds[axis]), tensor.rank() - 1 - axis);
}

Bool inside(Builder& b, const Item& tensor) {
  Bool result = !llvm::is_contained(tensor.bounds, 0);
  for (int axis = 0; axis < tensor.rank(); ++axis)
    result = result && insideAlong(b, tensor, axis);
  return result;
}

} // namespace tensorspool::xla
