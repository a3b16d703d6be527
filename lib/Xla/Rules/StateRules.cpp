// Variables and assertions. None of them acts on the world: a run may be thrown away. A run goes on after an
// error, so each update is then one that changes nothing.
#include "Lists.h"
#include "tensorspool/runtime/Draws.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

Outcome assign(Step& at) {
  Builder& b = at.b;
  Item old = variableIn(at), value = at.in(1);
  at.check(old.dtype == value.dtype, "Trying to assign a value of another dtype to a variable");
  if (boolAttribute(at.op, "validate_shape"))
    at.check(Partial::of(old).fits(Partial::of(value)),
             "Trying to assign a tensor of another shape to a variable");
  Bool isMade = at.hasNoError();
  if (old.rank() == value.rank()) {
    value = choose(b, isMade, value, old);
  } else { // No result can have either rank. The refusal takes the place of the error, and stores nothing.
    at.setCounter("status", b.choose(isMade, at.counter("status"), b.wide(0)));
    at.refuseUnless(isMade, "an op has failed before this one, which changes the rank of a variable");
  }
  setVariable(at, 0, value, Result::Variable);
  return Items();
}

Outcome update(Step& at) {
  Builder& b = at.b;
  Item old = at.pinShape(variableIn(at)), change = at.pinShape(at.in(1));
  at.check(old.bounds == change.bounds && old.dtype == change.dtype,
           "Cannot update a variable with a tensor of another shape or dtype");
  bool adds = tfName(at.op) == "AssignAddVariableOp";
  Value made = b.choose(at.hasNoError(), change.data, b.number(adds ? -0.0 : 0.0, old.dtype));
  setVariable(at, 0, Item::tensor(b.apply(adds ? "AddV2" : "Sub", {old.data, made})), Result::Increment);
  return Items();
}

Outcome assignSlice(Step& at) {
  setVariable(at, 0, withSlice(at, variableIn(at), at.hasNoError()), Result::Patch);
  return Items();
}

Outcome assignScattered(Step& at, StringRef ending, const Item& indices, const Item& updates) {
  setVariable(at, 0, scattered(at, ending, variableIn(at), indices, updates, at.hasNoError()),
              ending == "Add" || ending == "Sub" ? Result::Increment : Result::Patch);
  return Items();
}

/// The operands of a scatter of whole rows, checked: its indices, and a row for each.
std::pair<Item, Item> rowsToScatter(Step& at) {
  Item old = variableIn(at), indices = at.in(1), rows = at.in(2);
  at.check(old.rank() > 0, "The variable must be at least a vector");
  SmallVector<Int> sizes(indices.numbers);
  sizes.append(old.numbers.begin() + 1, old.numbers.end());
  Dims bounds = concatenated(indices.bounds, ArrayRef(old.bounds).drop_front());
  if (rows.rank() > 0) {
    StringRef message = "The updates must have the shape of the indices and then of a row";
    at.check(rows.rank() == std::ssize(sizes), message);
    for (auto [size, given] : llvm::zip(sizes, rows.numbers))
      at.check(equal(size, given), message);
    rows.data = at.b.fit(rows.data, bounds);
  }
  at.checkIndices(integersOf(at.b, indices), inside(at.b, indices), old.numbers[0], "a variable");
  return {indices, Item::tensor(at.b.broadcast(rows.data, bounds), sizes)};
}

Item asColumn(Builder& b, Item indices) {
  indices.numbers.push_back(1);
  return Item::tensor(b.reshape(indices.data, concatenated(indices.bounds, 1)), indices.numbers);
}

Outcome scatter(Step& at) {
  auto [indices, rows] = rowsToScatter(at);
  return assignScattered(at, tfName(at.op).split("Scatter").second, asColumn(at.b, indices), rows);
}

/// Multiplies or divides one row after another, as TensorFlow has no scatter of tensors that does.
Outcome scatterFactors(Step& at) {
  Builder& b = at.b;
  auto [indices, rows] = rowsToScatter(at);
  Item old = variableIn(at);
  bool divides = tfName(at.op).ends_with("Div");
  if (divides && old.dtype.isInteger())
    at.check(!inside(b, rows) || b.test("NotEqual", {rows.data, b.blank({}, rows.dtype)}),
             "updates must not contain 0");
  if (llvm::is_contained(rows.bounds, 0) || old.bounds[0] == 0)
    return Items();
  int64_t count = llvm::product_of(indices.bounds);
  Value factors = b.reshape(rows.data, concatenated(count, ArrayRef(old.bounds).drop_front()));
  Int chosen = select(inside(b, indices) && at.hasNoError(), integersOf(b, indices), -1);
  Value places = b.reshape(b.valueOf(chosen, indices.bounds), {count});
  old.data = repeat(b, count, old.data, [&](const Int& step, ValueRange table) {
    Int place(&b, b.take(places, 0, step, {}));
    Value position = b.position(b.valueOf(clamp(place, 0, old.bounds[0] - 1)));
    Value row = b.element(table[0], position);
    Value changed = b.apply(divides ? "Div" : "Mul", {row, b.take(factors, 0, step, {})});
    return SmallVector<Value>{b.setElement(table[0], position, b.choose(place >= 0, changed, row))};
  })[0];
  setVariable(at, 0, Item::tensor(old.data, old.numbers), Result::Patch);
  return Items();
}

Outcome scatterNd(Step& at) {
  Item old = variableIn(at), indices = at.in(1).rank() == 1 ? asColumn(at.b, at.in(1)) : at.in(1);
  at.check(old.rank() > 0, "The variable must be at least a vector");
  checkCoordinates(at, indices, old.numbers);
  return assignScattered(at, tfName(at.op).split("ScatterNd").second, indices, at.in(2));
}

Outcome gatherFromVariable(Step& at) {
  Builder& b = at.b;
  int64_t batch = intAttribute(at.op, "batch_dims");
  if (batch == 0)
    return give(gather(at, variableIn(at), at.in(1), 0));
  Item value = at.pinShape(variableIn(at)), indices = at.pinShape(at.in(1));
  batch += batch < 0 ? indices.rank() : 0;
  at.check(batch >= 0 && batch < value.rank() && batch <= indices.rank() &&
               ArrayRef(value.bounds).take_front(batch) == ArrayRef(indices.bounds).take_front(batch),
           "The batch dimensions of the variable and of the indices differ");
  at.checkIndices(integersOf(b, indices), inside(b, indices), value.numbers[batch], "an axis");
  return give(Item::tensor(
      b.shaped("GatherV2", concatenated(indices.bounds, ArrayRef(value.bounds).drop_front(batch + 1)),
               value.dtype, {value.data, indices.data, b.scalar(batch)},
               b.getNamedAttr("batch_dims", b.getI64IntegerAttr(batch)))));
}

/// Moves on the state of a tf.random.Generator, which is a counter of two words and then a key.
Outcome skip(Step& at) {
  Builder& b = at.b;
  Item state = at.pinShape(variableIn(at));
  int64_t algorithm = at.pin(at.scalar(1));
  at.check(algorithm == runtime::kPhiloxAlgorithm || algorithm == runtime::kAutomaticAlgorithm,
           "Unsupported algorithm id: {}", algorithm);
  at.check(state.rank() == 1 && state.bounds[0] >= 3 && state.dtype.isInteger(64) && at.in(2).rank() == 0,
           "For the Philox algorithm, the state must be a vector of at least 3 elements");
  Type word = b.getIntegerType(64, /*isSigned=*/false);
  Value blocks = b.apply("Mul", {b.convert(at.in(2).data, word), b.number(runtime::kBlocksPerSample, word)});
  blocks = b.choose(at.hasNoError(), blocks, b.number(0, word));
  Value low = b.add(b.convert(b.element(state.data, b.vector({0})), word), blocks);
  Value step = b.shaped("Pack", {2}, word, {blocks, b.convert(b.test("Less", {low, blocks}).value, word)});
  at.rewrite.generators.insert(at.cellOf(0));
  setVariable(at, 0, Item::tensor(b.add(state.data, b.fit(b.convert(step, state.dtype), 0, state.bounds[0]))),
              Result::Increment);
  return at.op->getNumResults() > 0 ? give(Item::tensor(b.fit(state.data, 0, 3))) : Items();
}

/// Flags settle within a few steps. A loop that goes on after that would never end.
Outcome wait(Step& at) {
  constexpr int64_t kMostSteps = 32;
  Builder& b = at.b;
  bool starts = boolAttribute(at.op, "starts");
  int depth = starts;
  for (Operation* outer = at.op->getParentOp(); outer; outer = outer->getParentOp())
    depth += isa<scf::WhileOp>(outer);
  std::string name = "waits " + std::to_string(depth);
  at.setCounter(name, starts ? b.wide(0) : b.add(at.counter(name), b.wide(1)));
  if (!starts)
    at.refuseUnless(b.test("Less", {at.counter(name), b.wide(kMostSteps)}),
                    "only another thread could end its loop, and XLA reads each variable once");
  return Items();
}

Outcome assertion(Step& at) {
  std::string message = "assertion failed:";
  for (Value data : at.op->getOperands().drop_front())
    if (auto text = dyn_cast_if_present<DenseStringElementsAttr>(constantOf(data)); text && text.size() == 1)
      message += " [" + text.getRawStringData()[0].str() + "]";
  at.check(at.in(0).rank() == 0 && at.in(0).dtype.isInteger(1),
           "An assertion's condition must be a boolean scalar");
  at.check({&at.b, at.in(0).data}, message);
  return Items();
}

Outcome checkNumerics(Step& at) {
  const Item& input = at.in(0);
  at.check(!inside(at.b, input) || at.b.test("IsFinite", input.data),
           stringAttribute(at.op, "message") + " : Tensor had NaN or Inf values");
  return give(input);
}

} // namespace

Item variableIn(Step& at, size_t operand) {
  Item value = at.settled(at.cell(at.cellOf(operand)));
  if (value.kind != Item::Tensor)
    refuse("its resource is not a variable");
  return value;
}

void setVariable(Step& at, size_t operand, const Item& value, Result::Kind how) {
  int cell = at.cellOf(operand);
  at.cell(cell) = value;
  at.rewrite.assigned[cell] = std::max(at.rewrite.assigned.lookup(cell), how);
}

Outcome forEachHandle(Step& at, Rule rule) {
  if (at.operands.empty() || at.operands[0].kind != Item::Handle || at.operands[0].numbers[0].known() ||
      effectOf(at.op) == Effect::None)
    return rule(at);
  Rewrite& rewrite = at.rewrite;
  Int chosen = at.operands[0].numbers[0];
  auto isLike = [](const Item& a, const Item& b) {
    return a.kind == b.kind && a.dtype == b.dtype && a.rank() == b.rank() &&
           a.part(0).dtype == b.part(0).dtype;
  };
  Item before = rewrite.state, after;
  auto narrowed = rewrite.narrowed;
  Bool isCandidate = false;
  for (int64_t cell = chosen.low; cell <= std::min<int64_t>(chosen.high, std::ssize(before.parts) - 1);
       ++cell) {
    const Item& candidate = before.part(cell);
    // An op in a loop reuses its cell, so a handle from an earlier step would name the wrong array.
    bool isResource = rewrite.initial.contains(cell) || llvm::any_of(rewrite.cells, [&](const auto& named) {
                        return named.second == cell && named.first().starts_with("resource ");
                      });
    if (!isResource || !isLike(candidate, before.part(chosen.low)))
      continue;
    // The status is part of the state, so only the chosen cell's checks count.
    rewrite.state = before;
    at.operands[0].numbers[0] = cell;
    Items results;
    try {
      results = rule(at).value_or(Items());
    } catch (const AlwaysFails&) {
      results.clear();
    }
    rewrite.narrowed = narrowed;
    Item outcome = Item::of(Item::Record, {},
                            {rewrite.state, Item::of(Item::Record, {}, {results.begin(), results.end()})});
    after = after ? choose(at.b, equal(chosen, cell), outcome, after) : outcome;
    isCandidate = isCandidate || equal(chosen, cell);
  }
  rewrite.state = before;
  at.refuseUnless(isCandidate,
                  "it chooses at run time among resources that differ in type, or that a loop makes");
  Value status = at.counter("status");
  rewrite.state = after.part(0);
  at.setCounter("status", at.b.choose(isCandidate, at.counter("status"), status));
  return Items(after.part(1).parts.begin(), after.part(1).parts.end());
}

void addStateRules(Rules& rules) {
  rules["ReadVariableOp"] = [](Step& at) { return give(variableIn(at)); };
  rules["AssignVariableOp"] = assign;
  rules["ResourceStridedSliceAssign"] = assignSlice;
  rules["ResourceScatterMul"] = rules["ResourceScatterDiv"] = scatterFactors;
  rules["AssignAddVariableOp"] = rules["AssignSubVariableOp"] = update;
  for (std::string ending : {"Add", "Sub", "Min", "Max", "Update"}) {
    rules["ResourceScatter" + ending] = scatter;
    rules["ResourceScatterNd" + ending] = scatterNd;
  }
  rules["RngSkip"] = rules["RngReadAndSkip"] = skip;
  rules["ResourceGatherNd"] = [](Step& at) {
    Item value = at.pinShape(variableIn(at)), indices = at.pinShape(at.in(1));
    checkCoordinates(at, indices, value.numbers);
    Dims dims = concatenated(ArrayRef(indices.bounds).drop_back(),
                             ArrayRef(value.bounds).drop_front(indices.bounds.back()));
    return give(Item::tensor(at.b.shaped("GatherNd", dims, value.dtype, {value.data, indices.data})));
  };
  rules["_Waits"] = wait;
  rules["ResourceGather"] = gatherFromVariable;
  rules["VariableShape"] = [](Step& at) {
    Item value = variableIn(at);
    return give(tensorOf(at.b, value.numbers, {value.rank()}, at.resultType()));
  };
  rules["VarIsInitializedOp"] = [](Step& at) { return give(Item::tensor(at.b.valueOf(Bool(true)))); };
  rules["DisableCopyOnRead"] = [](Step& at) -> Outcome { return Items(); };
  // No branch of a choice by device may mean anything else than the default one does.
  rules["DeviceIndex"] = [](Step& at) {
    auto names = at.op->getAttrOfType<ArrayAttr>("device_names");
    return give(Item::tensor(at.b.scalar(names ? names.size() : 0)));
  };
  // A program of JAX's. It can have an effect only through a function of TensorFlow's, which is refused.
  rules["XlaCallModule"] = [](Step& at) -> Outcome { return keepOp(at); };
  rules["Assert"] = assertion;
  rules["CheckNumerics"] = rules["CheckNumericsV2"] = checkNumerics;
}

} // namespace tensorspool::xla
