// The arguments and results of the rewritten function, as Bufferize.h lays them out.
#include "Lists.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

int variableCell(Step& at, size_t argument) { return at.cellNamed("argument " + Twine(argument)); }

Value addArgument(Step& at, ArrayRef<int64_t> dims, Type dtype) {
  return at.op->getBlock()->addArgument(RankedTensorType::get(dims, dtype), at.op->getLoc());
}

List enterList(Step& at, const Argument& argument, Type dtype) {
  Builder& b = at.b;
  Int length(&b, addArgument(at, {}, b.getI32Type()), 0);
  Partial declared = Partial::of(argument.declared);
  if (!argument.type.shape.hasRank())
    return reservedList(at, dtype, declared, length);

  Dims dims(argument.type.shape.begin(), argument.type.shape.end());
  Value rows = addArgument(at, dims, dtype);
  Value table = addArgument(at, {dims[0], std::ssize(dims)}, b.getI32Type());
  auto column = [&](int index, int64_t most) {
    return argument.dense ? Int(most) : Int(&b, b.take(table, 1, index, {}), 0, most);
  };
  SmallVector<Int> sizes;
  for (size_t axis = 1; axis < dims.size(); ++axis)
    sizes.push_back(column(axis, dims[axis]));
  Item slots = Item::of(Item::Maybe, column(0, 1), {Item::tensor(rows, sizes)});
  return List(dtype, declared, length.within(0, dims[0]), dims[0], slots);
}

Item enterPadded(Step& at, Item tensor, ArrayRef<int64_t> layout) {
  for (size_t axis = 0; 2 * axis < layout.size(); ++axis) {
    if (layout[2 * axis] < 0)
      continue;
    auto [size, isNew] = at.rewrite.sizes.try_emplace(layout[2 * axis]);
    if (isNew)
      size->second = {&at.b, addArgument(at, {}, at.b.getI32Type()), layout[2 * axis + 1],
                      tensor.bounds[axis]};
    tensor.numbers[axis] = size->second;
  }
  return tensor;
}

/// What to add to a variable, in turn, to take it exactly from one value to another.
SmallVector<Value> increments(Builder& b, Value before, Value after) {
  Type dtype = typeOf(before).getElementType();
  if (dtype.isInteger())
    return {b.apply("Sub", {after, before})};
  if (Operation* op = after.getDefiningOp(); is(op, Op::AddV2, Op::Sub) && op->getOperand(0) == before)
    return {is(op, Op::Sub) ? b.apply("Neg", op->getOperand(1)) : op->getOperand(1)};
  // Only -0 changes no number, and the difference of two infinities is NaN.
  Value zero = b.number(0, dtype), nothing = b.number(-0.0, dtype);
  auto between = [&](Value from) {
    return b.choose(b.test("Equal", {from, after}), b.choose(b.test("Equal", {after, zero}), after, nothing),
                    b.apply("Sub", {after, from}));
  };
  Value most = between(before);
  if (isa<FloatType>(dtype))
    most = b.choose(b.test("IsInf", most) && b.test("IsFinite", after), b.apply("Neg", before), most);
  return {most, between(b.add(before, most))};
}

Value differences(Builder& b, Value before, Value after) {
  Type dtype = typeOf(before).getElementType();
  if (!isa<FloatType>(dtype))
    return b.test("NotEqual", {before, after}).value;
  auto bitsOf = [&](Value floats) {
    return b.shaped("Bitcast", dimsOf(floats), b.getIntegerType(dtype.getIntOrFloatBitWidth()), floats);
  };
  return b.test("NotEqual", {bitsOf(before), bitsOf(after)}).value;
}

void encode(const Layout& layout, std::vector<int64_t>& out) {
  out.insert(out.end(), {layout.kind, layout.dtype ? static_cast<int64_t>(tf::dtypeOf(layout.dtype)) : 0,
                         layout.rank()});
  llvm::append_range(out, layout.bounds);
  for (ArrayRef<Int> ranges : {ArrayRef(layout.numbers), ArrayRef(layout.elements)}) {
    out.push_back(ranges.size());
    for (const Int& range : ranges)
      out.insert(out.end(), {range.low, range.high});
  }
  out.push_back(layout.parts.size());
  for (const Layout& part : layout.parts)
    encode(part, out);
}

Layout decode(MLIRContext* context, ArrayRef<int64_t>& rest) {
  auto next = [&] {
    runtime::require(!rest.empty(), "A value that one compiled function left for another is damaged");
    return rest.consume_front();
  };
  Layout layout{static_cast<Item::Kind>(next()),
                tf::elementType(context, static_cast<runtime::DType>(next()))};
  for (int64_t count = next(); count > 0; --count)
    layout.bounds.push_back(next());
  for (SmallVectorImpl<Int>* ranges : std::array<SmallVectorImpl<Int>*, 2>{&layout.numbers, &layout.elements})
    for (int64_t count = next(); count > 0; --count)
      ranges->push_back(Int{nullptr, {}, next(), next()});
  for (int64_t count = next(); count > 0; --count)
    layout.parts.push_back(decode(context, rest));
  return layout;
}

Item enter(Step& at, size_t index, const Argument& argument) {
  Builder& b = at.b;
  Type dtype = tf::elementType(b.getContext(), argument.type.dtype);
  auto tensor = [&] {
    return Item::tensor(addArgument(at, Dims(argument.type.shape.begin(), argument.type.shape.end()), dtype));
  };
  switch (argument.kind) {
  case Argument::Tensor:
    return enterPadded(at, tensor(), argument.layout);
  case Argument::Variable: {
    int cell = variableCell(at, index);
    at.cell(cell) = tensor();
    at.rewrite.initial[cell] = at.cell(cell).data;
    return Item::of(Item::Handle, Int(cell));
  }
  case Argument::Alias:
    return Item::of(Item::Handle, Int(variableCell(at, argument.number)));
  case Argument::List: {
    List list = enterList(at, argument, dtype);
    list.limit() = argument.number;
    return list;
  }
  case Argument::Sealed: {
    ArrayRef<int64_t> layout = argument.layout;
    return mapLeaves(b, convert(b, {}, decode(b.getContext(), layout)), [&](Value blank) {
      return addArgument(at, dimsOf(blank), typeOf(blank).getElementType());
    });
  }
  default:
    return Item::of(Item::Foreign, {});
  }
}

class Exit {
public:
  explicit Exit(Step& at) : at_(at), b(at.b) {}

  void add(const Item& item, Result result) {
    size_t outputCount = outputs_.size(), numberCount = numbers_.size();
    if (result.kind == Result::Sealed) {
      encode(item, result.layout);
      llvm::append_range(outputs_, leavesOf(item));
    } else if (result.kind == Result::Increment || result.kind == Result::Patch) {
      addChange(result.kind, at_.rewrite.initial.lookup(variableCell(at_, result.argument)), item.data);
    } else if (item.kind == Item::List) {
      result.kind = Result::List;
      addList(List(item));
    } else if (item.kind == Item::Tensor) {
      outputs_.push_back(item.data);
      if (!item.isStatic())
        llvm::append_range(numbers_, item.numbers);
    } else if (item && result.kind != Result::Handle) {
      refuse(item.kind == Item::Foreign ? kNoObjects
                                        : "it returns an array's handle, a stack or an optional");
    }
    result.dtype = item.dtype ? tf::dtypeOf(item.dtype) : runtime::DType::Invalid;
    result.outputs = outputs_.size() - outputCount;
    result.numbers = numbers_.size() - numberCount;
    results_.push_back(result);
  }

  std::vector<Result> finish() {
    SmallVector<Value> header{at_.counter("status")};
    for (const Int& number : numbers_)
      header.push_back(b.convert(b.valueOf(number), b.getI64Type()));
    for (const Question& question : at_.rewrite.questions)
      header.push_back(at_.answerTo(question));
    for (size_t stream = 0; stream < at_.rewrite.streamCount; ++stream)
      header.push_back(at_.counter("stream " + Twine(stream)));
    outputs_.insert(outputs_.begin(), b.shaped("Pack", {std::ssize(header)}, b.getI64Type(), header));
    at_.op->getBlock()->getTerminator()->setOperands(outputs_);
    return std::move(results_);
  }

private:
  void addChange(Result::Kind kind, Value before, Value after) {
    if (kind == Result::Patch)
      return outputs_.append({after, differences(b, before, after)});
    SmallVector<Value> parts = increments(b, before, after);
    llvm::append_range(outputs_, parts);
    if (parts.size() > 1)
      numbers_.push_back(
          select(any(b.test("NotEqual", {parts[1], b.blank({}, typeOf(after).getElementType())})), 1, 0));
  }

  void addList(List list) {
    Partial declared = list.declared();
    numbers_.append({list.length(), list.limit(), declared.rank});
    llvm::append_range(numbers_, declared.dims);
    const Item& rows = list.slots().part(0);
    if (!rows)
      return;
    if (rows.kind != Item::Tensor)
      refuse("it returns a list of lists");
    SmallVector<Value> columns{b.valueOf(list.slots().number(0), {list.capacity()})};
    for (const Int& size : rows.numbers)
      columns.push_back(b.valueOf(size, {list.capacity()}));
    outputs_.append({rows.data, b.columns(columns)});
  }

  Step& at_;
  Builder& b;
  SmallVector<Value> outputs_;
  SmallVector<Int> numbers_;
  std::vector<Result> results_;
};

} // namespace

Items enterFunction(Step& at, ArrayRef<Argument> arguments) {
  at.setCounter("status", at.b.wide(0));
  Items items;
  for (auto [index, argument] : llvm::enumerate(arguments))
    items.push_back(enter(at, index, argument));
  return items;
}

std::vector<Result> exitFunction(Step& at, const Signature& signature) {
  Exit exit(at);
  for (auto [index, item] : llvm::enumerate(at.operands)) {
    bool sealed = index < signature.sealed.size() && signature.sealed[index] &&
                  (item.kind == Item::List || item.kind == Item::Maybe);
    Result result{sealed ? Result::Sealed : Result::Tensor};
    for (int argument = 0; item.kind == Item::Handle && argument < std::ssize(signature.arguments);
         ++argument)
      if (item.numbers[0].is(variableCell(at, argument)))
        result = {.kind = Result::Handle, .argument = argument};
    exit.add(item, result);
  }
  for (int index = 0; index < std::ssize(signature.arguments); ++index) {
    int cell = signature.arguments[index].kind == Argument::Variable ? variableCell(at, index) : -1;
    if (at.rewrite.assigned.contains(cell))
      exit.add(at.settled(at.cell(cell)), {.kind = at.rewrite.assigned.lookup(cell),
                                           .argument = index,
                                           .isGenerator = at.rewrite.generators.contains(cell)});
  }
  return exit.finish();
}

} // namespace tensorspool::xla
