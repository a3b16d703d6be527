#include "Step.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

constexpr int64_t kFirstGuess = 16;
/// A proven bound above these may be far from what runs need, so a guess takes its place.
constexpr int64_t kLargestTrustedCapacity = 4096, kLargestTrustedBound = 256;

/// The questions of a loop, which all ops in it share: its lists grow together.
constexpr int kCapacityQuestion = -1, kBoundQuestion = -2;

} // namespace

void refuse(const Twine& reason) { throw runtime::Error(runtime::Code::Unimplemented, reason.str()); }

const Item& Step::in(size_t index, Item::Kind kind) const {
  if (index >= operands.size())
    runtime::fail(runtime::Code::InvalidArgument, "Expected more than ", operands.size(), " inputs");
  if (operands[index].kind == kind)
    return operands[index];
  if (operands[index].kind == Item::Foreign)
    refuse(kNoObjects);
  refuse(kind == Item::Tensor ? "it treats a list or a resource as a tensor"
                              : "its input is not of the kind that it takes");
}

Int Step::scalar(size_t index) {
  SmallVector<Int> elements = vector(index);
  check(elements.size() == 1, "Expected a scalar as input " + Twine(index));
  return elements[0];
}

SmallVector<Int> Step::vector(size_t index) {
  Item tensor = pinShape(in(index));
  if (!tensor.dtype.isInteger() || typeOf(tensor.data).getNumElements() > kMostElements)
    refuse("the shape of its result depends on the values of a tensor");
  return llvm::map_to_vector(elementsOf(b, tensor), [&](const Int& element) { return narrowed(element); });
}

Bool Step::succeeded() {
  Value status = cell(cellNamed("status")).data;
  return {&b, b.elementwise("Equal", b.getI1Type(),
                            {status, b.splat(cast<RankedTensorType>(status.getType()), 0)})};
}

void Step::report(const Bool& holds, Check check, const Int& reported) {
  if (holds.is(true))
    return;
  check.origin = tf::originOf(op->getLoc());
  check.origin.op = check.origin.op.empty() ? tfName(op).str() : check.origin.op;
  rewrite.checks.push_back(std::move(check));
  // The number is offset, so that it stays out of the check's half of the status.
  auto type = RankedTensorType::get({}, b.getI64Type());
  int64_t base = (std::ssize(rewrite.checks) << 32) - int64_t{INT32_MIN};
  Value failure = reported.known() ? b.splat(type, base + reported.low)
                                   : b.add(b.convert(reported.value, b.getI64Type()), b.splat(type, base));
  Bool keep = all(holds) || !succeeded();
  Item& status = cell(cellNamed("status"));
  status.data = b.choose(keep, status.data, failure);
  if (holds.is(false))
    throw AlwaysFails();
}

void Step::check(const Bool& holds, const Twine& message, const Int& reported, runtime::Code code) {
  if (!holds.is(true))
    report(holds, {.code = code, .message = message.str()}, reported);
}

void Step::checkIndices(const Int& indices, const Bool& active, const Int& size, const Twine& of) {
  Bool fine = !active || (indices >= 0 && indices < size);
  std::string length = size.known() ? " of size " + std::to_string(size.low) : "";
  bool single = indices.known() || typeOf(indices.value).getRank() == 0;
  check(fine, "Index {} is out of range for " + of + length,
        single ? indices : largest(select(fine, INT32_MIN, indices)));
}

Int Step::count(const Int& number, const Twine& message) {
  check(number >= 0, message, number);
  narrow(number, 0, INT32_MAX);
  return number.within(0);
}

void Step::narrow(const Int& number, int64_t low, int64_t high) {
  // In an inner block, the check may not run whenever the number is used.
  if (number.value && Value(number.value).getParentBlock() == op->getBlock())
    rewrite.narrowed[number.value] = narrowed(number).within(low, high);
}

Int Step::narrowed(const Int& number) const {
  auto found = number.value ? rewrite.narrowed.find(number.value) : rewrite.narrowed.end();
  return found == rewrite.narrowed.end() ? number : number.within(found->second.low, found->second.high);
}

int64_t Step::bound(const Int& given, int64_t least, bool isList) {
  int question = questions_++;
  Int size = narrowed(given);
  if (size.known() || size.high <= std::max(least, isList ? kLargestTrustedCapacity : kLargestTrustedBound))
    return std::max(least, size.high);

  auto loop = op->getParentOfType<scf::WhileOp>();
  Site key = loop ? Site(intAttribute(loop, "_site"), isList ? kCapacityQuestion : kBoundQuestion)
                  : Site(site(), question);
  // A list that grows at every step of a loop will likely need a slot for each.
  bool growsEachStep = isList && loop == op->getParentOp() &&
                       llvm::is_contained({"TensorListPushBack", "TensorListSetItem"}, tfName(op));
  Int trips = growsEachStep ? rewrite.trips.lookup(key.first) : 0;
  int64_t guess = trips.known() && trips.low > 0 ? trips.low : kFirstGuess;
  if (auto learnt = rewrite.guesses.bounds.find(key); learnt != rewrite.guesses.bounds.end())
    guess = learnt->second;
  else if (isList && rewrite.guesses.capacity)
    guess = *rewrite.guesses.capacity;
  int64_t bound = std::max({std::min(guess, size.high), size.low, least});
  report(size <= bound, {.kind = Check::Bound, .site = key, .guess = guess}, max(size, trips));
  // Inside a loop, a bound that fed the next step's size would rise with every rewrite.
  if (!loop)
    narrow(size, size.low, bound);
  return bound;
}

int64_t Step::pin(const Int& given) {
  Site key(site(), questions_++);
  Int number = narrowed(given);
  if (number.known())
    return number.low;
  auto learnt = llvm::find_if(rewrite.guesses.pins, [&](const auto& pin) { return pin.first == key; });
  // Without a guess, the run goes as far as here and reports the number.
  bool guessed = learnt != rewrite.guesses.pins.end();
  report(guessed ? equal(number, learnt->second) : false, {.kind = Check::Pin, .site = key}, number);
  narrow(number, learnt->second, learnt->second);
  return learnt->second;
}

Item Step::pinShape(const Item& tensor) {
  Dims dims = llvm::map_to_vector<4>(tensor.numbers,
                                     [&](const Int& size) { return std::max<int64_t>(pin(size), 0); });
  return tensor.isStatic() ? tensor : Item::tensor(b.fit(tensor.data, dims));
}

Item Step::pinValue(const Item& given) {
  Item tensor = pinShape(given);
  bool isShape = (tensor.dtype.isSignlessInteger(32) || tensor.dtype.isSignlessInteger(64)) &&
                 typeOf(tensor.data).getNumElements() <= kMostElements;
  if (!isShape || (constantOf(tensor.data) && tensor.elements.empty()))
    return tensor;
  SmallVector<Int> elements = elementsOf(b, tensor);
  for (Int& element : elements) {
    if (tensor.dtype.isInteger(64) && !element.known())
      refuseUnless(element > INT32_MIN && element < INT32_MAX, "a size does not fit in 32 bits");
    element = pin(element);
  }
  return tensorOf(b, elements, tensor.bounds, tensor.dtype);
}

Integers Step::pinned(size_t index) {
  return llvm::map_to_vector<4>(vector(index), [&](const Int& element) { return pin(element); });
}

Item Step::settled(Item item) {
  for (Int& number : item.numbers)
    number = narrowed(number);
  if (item.kind != Item::Tensor)
    return item;
  bool inLoop = op->getParentOfType<scf::WhileOp>() != nullptr;
  for (auto [size, bound] : llvm::zip(item.numbers, item.bounds)) {
    size = size.within(0, (inLoop && bound > 0) || size.known() ? INT32_MAX : bound);
    bound = size.known() ? size.low : std::min(bound, size.high);
  }
  item.data = b.fit(item.data, item.bounds);
  if (item.elements.empty() && item.rank() == 0 && item.dtype.isSignlessInteger(32))
    item.elements = {Int(&b, item.data)};
  for (Int& element : item.elements) {
    if (item.rank() == 0 && !element.value && item.dtype.isInteger(32))
      element = Int(&b, item.data, element.low, element.high);
    element = narrowed(element);
  }
  bool isKnown = item.elements.empty()
                     ? llvm::is_contained(item.bounds, 0) && item.isStatic() && item.dtype.isInteger()
                     : llvm::all_of(item.elements, std::mem_fn(&Int::known));
  return isKnown && !constantOf(item.data) ? tensorOf(b, item.elements, item.bounds, item.dtype) : item;
}

int Step::cellNamed(const Twine& name) {
  return rewrite.cells.try_emplace(name.str(), rewrite.cells.size()).first->second;
}

Item& Step::cell(int index) {
  // Room for all cells so far, so that a reference to one outlives a look at another.
  std::vector<Item>& cells = rewrite.state.parts;
  cells.resize(std::max<size_t>(cells.size(), rewrite.cells.size()));
  return cells[index];
}

int Step::cellOf(size_t operand) {
  Int index = in(operand, Item::Handle).numbers[0];
  if (!index.known())
    refuse("which variable, array or stack it uses is decided at run time");
  if (!cell(index.low))
    throw AlwaysFails();
  return index.low;
}

} // namespace tensorspool::xla
