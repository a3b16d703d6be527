// Variables and assertions. None of them acts on the world: a run may be thrown away.
#include "Lists.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

Item variableIn(Step& at) {
  Item value = at.settled(at.cell(at.cellOf(0)));
  if (value.kind != Item::Tensor)
    refuse("its resource is not a variable");
  return value;
}

Outcome assign(Step& at, const Item& value, Result::Kind how) {
  int cell = at.cellOf(0);
  at.check(variableIn(at).dtype == value.dtype, "Trying to assign a value of another dtype to a variable");
  if (boolAttribute(at.op, "validate_shape"))
    at.check(Partial::of(variableIn(at)).fits(Partial::of(value)),
             "Trying to assign a tensor of another shape to a variable");
  at.cell(cell) = value;
  at.rewrite.assigned[cell] = std::max(at.rewrite.assigned.lookup(cell), how);
  return Items();
}

Outcome update(Step& at) {
  Item old = at.pinShape(variableIn(at)), change = at.pinShape(at.in(1));
  at.check(old.bounds == change.bounds && old.dtype == change.dtype,
           "Cannot update a variable with a tensor of another shape or dtype");
  StringRef name = tfName(at.op) == "AssignAddVariableOp" ? "AddV2" : "Sub";
  return assign(at, Item::tensor(at.b.elementwise(name, old.dtype, {old.data, change.data})),
                Result::Increment);
}

/// Assigns what a TensorScatter op, named as the variable's own op ends, makes of the variable.
Outcome assignScattered(Step& at, StringRef ending, Value old, Value indices, Value updates) {
  if (ending == "Min" || ending == "Max")
    refuseNan(at, {Item::tensor(old), Item::tensor(updates)});
  return assign(
      at, Item::tensor(at.b.value(("TensorScatter" + ending).str(), old.getType(), {old, indices, updates})),
      ending == "Add" || ending == "Sub" ? Result::Increment : Result::Patch);
}

Outcome scatter(Step& at) {
  Builder& b = at.b;
  Item old = at.pinShape(variableIn(at)), indices = at.pinShape(at.in(1)), rows = at.pinShape(at.in(2));
  at.check(old.rank() > 0, "The variable must be at least a vector");
  Dims dims = concatenated(indices.bounds, ArrayRef(old.bounds).drop_front());
  at.check(rows.rank() == 0 || rows.bounds == dims,
           "The updates must have the shape of the indices and then of a row");
  at.checkIndices(integersOf(b, indices), inside(b, indices), old.numbers[0], "a variable");
  Value column = b.reshape(indices.data, concatenated(indices.bounds, 1));
  return assignScattered(at, tfName(at.op).split("Scatter").second, old.data, column,
                         b.broadcast(rows.data, dims));
}

Outcome scatterNd(Step& at) {
  Item old = at.pinShape(variableIn(at)), indices = at.pinShape(at.in(1)), updates = at.pinShape(at.in(2));
  at.check(old.rank() > 0, "The variable must be at least a vector");
  if (indices.rank() == 1)
    indices = Item::tensor(at.b.reshape(indices.data, concatenated(indices.bounds, 1)));
  checkCoordinates(at, indices, old.numbers);
  at.check(updates.dtype == old.dtype &&
               updates.bounds == concatenated(ArrayRef(indices.bounds).drop_back(),
                                              ArrayRef(old.bounds).drop_front(indices.bounds.back())),
           "The updates must have the shape of the indices and then of a slice");
  if (llvm::is_contained(updates.bounds, 0))
    return Items();
  return assignScattered(at, tfName(at.op).split("ScatterNd").second, old.data, indices.data, updates.data);
}

/// Moves on the state of a tf.random.Generator, which is a counter of two words and then a key.
Outcome skip(Step& at) {
  constexpr int64_t kPhilox = 1, kAutomatic = 3, kBlocksPerSample = 256;
  Builder& b = at.b;
  Item state = at.pinShape(variableIn(at));
  int64_t algorithm = at.pin(at.scalar(1));
  at.check(algorithm == kPhilox || algorithm == kAutomatic, "Unsupported algorithm id: {}", algorithm);
  at.check(state.rank() == 1 && state.bounds[0] >= 3 && state.dtype.isInteger(64) && at.in(2).rank() == 0,
           "For the Philox algorithm, the state must be a vector of at least 3 elements");
  Type word = b.getIntegerType(64, /*isSigned=*/false);
  Value blocks = b.apply("Mul", {b.convert(at.in(2).data, word), b.number(kBlocksPerSample, word)});
  Value low = b.add(b.convert(b.element(state.data, b.vector({0})), word), blocks);
  Value step = b.shaped("Pack", {2}, word, {blocks, b.convert(b.test("Less", {low, blocks}).value, word)});
  assign(at, Item::tensor(b.add(state.data, b.fit(b.convert(step, state.dtype), 0, state.bounds[0]))),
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
  rules["AssignVariableOp"] = [](Step& at) { return assign(at, at.in(1), Result::Variable); };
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
  rules["ResourceGather"] = [](Step& at) {
    if (intAttribute(at.op, "batch_dims") != 0)
      refuse("it gathers batches from a variable");
    return give(gather(at, variableIn(at), at.in(1), 0));
  };
  rules["VariableShape"] = [](Step& at) {
    Item value = variableIn(at);
    return give(tensorOf(at.b, value.numbers, {value.rank()}, at.resultType()));
  };
  rules["VarIsInitializedOp"] = [](Step& at) { return give(Item::tensor(at.b.valueOf(Bool(true)))); };
  rules["DisableCopyOnRead"] = [](Step& at) -> Outcome { return Items(); };
  rules["Assert"] = assertion;
  rules["CheckNumerics"] = rules["CheckNumericsV2"] = checkNumerics;
}

} // namespace tensorspool::xla
