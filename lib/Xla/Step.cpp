#include "Step.h"

#include <llvm/Support/FormatVariadic.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

constexpr int64_t kFirstGuess = 16;
/// A proven bound above these may be far from what runs need, so a guess takes its place.
constexpr int64_t kLargestTrustedCapacity = 4096, kLargestTrustedBound = 256;

/// The questions of a loop, which all ops in it share: its lists grow together.
constexpr int kCapacityQuestion = -1, kBoundQuestion = -2;

/// Enough for the sizes and the elements of one operand.
constexpr int kQuestionsPerPart = 128;

std::string nameOf(const Question& question) {
  return llvm::formatv("answer {0} {1} {2}", question.kind == Check::Pin, question.site.first,
                       question.site.second);
}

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

Value Step::counter(const Twine& name) {
  const Item& item = cell(cellNamed(name));
  return item ? item.data : b.wide(0);
}

void Step::setCounter(const Twine& name, Value value) { cell(cellNamed(name)) = Item::tensor(value, {}); }

Value Step::answerTo(const Question& question) { return counter(nameOf(question)); }

std::string Step::ask(const Question& question) {
  auto earlier = llvm::find_if(rewrite.questions, [&](const Question& other) {
    return other.kind == question.kind && other.site == question.site;
  });
  if (earlier == rewrite.questions.end())
    rewrite.questions.push_back(question);
  else
    earlier->guess = std::max(earlier->guess, question.guess);
  return nameOf(question);
}

void Step::forEach(size_t count, function_ref<void(size_t)> work) {
  // A part that fails asks less, which must not renumber the questions of the others.
  int64_t stride = depth_ == 0 ? kQuestionsPerPart : 1;
  int first = questions_;
  bool fails = false;
  ++depth_;
  for (size_t index = 0; index < count; ++index) {
    questions_ = first + index * stride;
    try {
      work(index);
    } catch (const AlwaysFails&) {
      fails = true;
    }
  }
  --depth_;
  questions_ = first + count * stride;
  if (fails)
    throw AlwaysFails();
}

Bool Step::succeeded() { return b.test("Equal", {counter("status"), b.wide(0)}); }

Bool Step::hasNoError() {
  Value status = counter("status");
  return constantIntegers(status) == Integers{0} ? true : b.test("LessEqual", {status, b.wide(0)});
}

void Step::report(const Bool& holds, Check check, const Int& reported) {
  if (holds.is(true))
    return;
  check.origin = tf::originOf(op->getLoc());
  check.origin.op = check.origin.op.empty() ? tfName(op).str() : check.origin.op;
  rewrite.checks.push_back(std::move(check));
  int64_t base = Status::wordFor(std::ssize(rewrite.checks) - 1);
  Value failure = reported.known() ? b.wide(base + reported.low)
                                   : b.add(b.convert(reported.value, b.getI64Type()), b.wide(base));
  if (rewrite.checks.back().kind == Check::Bound || rewrite.checks.back().kind == Check::Pin)
    failure = b.apply("Sub", {b.wide(0), failure});
  setCounter("status", b.choose(all(holds) || !succeeded(), counter("status"), failure));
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

int Step::axis(int64_t given, int rank, const Twine& message) {
  std::optional<int> normal = normalAxis(given, rank);
  check(normal.has_value(), message, given);
  return *normal;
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
  if (size.known() ||
      size.high <= std::max({least, 2 * size.low, isList ? kLargestTrustedCapacity : kLargestTrustedBound}))
    return std::max(least, size.high);

  auto loop = op->getParentOfType<scf::WhileOp>();
  Site key = loop ? Site(intAttribute(loop, "_site"), isList ? kCapacityQuestion : kBoundQuestion)
                  : Site(site(), question);
  // A list that grows at every step of a loop will likely need a slot for each.
  bool growsEachStep = isList && loop == op->getParentOp() && is(op, Trait::Stores);
  Int trips = growsEachStep ? rewrite.trips.lookup(key.first) : 0;
  int64_t guess = kFirstGuess;
  for (const Int& padded : llvm::make_second_range(rewrite.sizes))
    guess = std::max(guess, padded.high);
  guess = trips.known() && trips.low > 0 ? trips.low : guess;
  if (auto learnt = rewrite.guesses.bounds.find(key); learnt != rewrite.guesses.bounds.end())
    guess = learnt->second;
  else if (isList && rewrite.guesses.capacity)
    guess = *rewrite.guesses.capacity;
  int64_t bound = std::max({std::min(guess, size.high), size.low, least});
  if (Bool fits = size <= bound; !fits.is(true)) {
    Int needed = max(size, trips);
    std::string answer = ask({Check::Bound, key, guess});
    setCounter(answer, b.apply("Maximum", {counter(answer),
                                           b.convert(b.valueOf(select(fits, 0, needed)), b.getI64Type())}));
    report(fits, {.kind = Check::Bound, .site = key}, needed);
  }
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
  std::string answer = ask({Check::Pin, key, guessed ? std::optional(learnt->second) : std::nullopt});
  Value earlier = counter(answer), met = b.add(b.convert(number.value, b.getI64Type()), b.wide(kPinOffset));
  setCounter(answer, b.choose(b.test("Equal", {earlier, b.wide(0)}), met, earlier));
  report(guessed ? equal(number, learnt->second) : false, {.kind = Check::Pin, .site = key}, number);
  narrow(number, learnt->second, learnt->second);
  return learnt->second;
}

Item Step::pinShape(const Item& tensor) {
  Dims dims(tensor.numbers.size());
  forEach(dims.size(), [&](size_t axis) { dims[axis] = std::max<int64_t>(pin(tensor.numbers[axis]), 0); });
  return tensor.isStatic() ? tensor : Item::tensor(b.fit(tensor.data, dims));
}

Item Step::flattened(size_t operand) {
  Value data = pinShape(in(operand)).data;
  return Item::tensor(b.reshape(data, {typeOf(data).getNumElements()}));
}

Item Step::pinValue(const Item& given) {
  Item tensor = pinShape(given);
  bool isShape = (tensor.dtype.isSignlessInteger(32) || tensor.dtype.isSignlessInteger(64)) &&
                 typeOf(tensor.data).getNumElements() <= kMostElements;
  if (!isShape || (constantOf(tensor.data) && tensor.elements.empty()))
    return tensor;
  SmallVector<Int> elements = elementsOf(b, tensor);
  forEach(elements.size(), [&](size_t index) {
    Int& element = elements[index];
    if (tensor.dtype.isInteger(64) && !element.known())
      refuseUnless(element > INT32_MIN && element < INT32_MAX, "a size does not fit in 32 bits");
    element = pin(element);
  });
  return tensorOf(b, elements, tensor.bounds, tensor.dtype);
}

Integers Step::pinned(size_t index) {
  SmallVector<Int> elements = vector(index);
  Integers numbers(elements.size());
  forEach(numbers.size(), [&](size_t place) { numbers[place] = pin(elements[place]); });
  return numbers;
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
                     : allKnown(item.elements);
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
