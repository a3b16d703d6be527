// Variables, random draws and assertions. None of them acts on the world: a run may be thrown away.
#include "Lists.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

Item variableIn(Step& at) {
  Item value = at.settled(at.cell(at.cellOf(0)));
  if (value.kind != Item::Tensor)
    refuse("its resource is not a variable");
  return value;
}

Outcome assign(Step& at, const Item& value) {
  int cell = at.cellOf(0);
  at.check(variableIn(at).dtype == value.dtype, "Trying to assign a value of another dtype to a variable");
  if (boolAttribute(at.op, "validate_shape"))
    at.check(Partial::of(variableIn(at)).fits(Partial::of(value)),
             "Trying to assign a tensor of another shape to a variable");
  at.cell(cell) = value;
  at.rewrite.assigned.insert(cell);
  return Items();
}

Outcome update(Step& at) {
  Item old = at.pinShape(variableIn(at)), change = at.pinShape(at.in(1));
  at.check(old.bounds == change.bounds && old.dtype == change.dtype,
           "Cannot update a variable with a tensor of another shape or dtype");
  StringRef name = tfName(at.op) == "AssignAddVariableOp" ? "AddV2" : "Sub";
  return assign(at, Item::tensor(at.b.elementwise(name, old.dtype, {old.data, change.data})));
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
  std::string name = ("Tensor" + tfName(at.op).drop_front(StringRef("Resource").size())).str();
  return assign(
      at, Item::tensor(b.value(name, old.data.getType(), {old.data, column, b.broadcast(rows.data, dims)})));
}

/// A draw depends on the call's seed, its site, and how often that has drawn. So a rerun draws the same.
Outcome draw(Step& at) {
  Builder& b = at.b;
  Rewrite& rewrite = at.rewrite;
  if (!rewrite.seed)
    rewrite.seed = at.op->getParentOfType<func::FuncOp>().front().addArgument(
        RankedTensorType::get({2}, b.getI32Type()), b.getLoc());
  int cell = at.cellNamed("draws " + Twine(at.site()));
  Int count = at.cell(cell) ? at.cell(cell).numbers[0] : 0;
  at.cell(cell) = Item::of(Item::Record, count + 1);
  Value seed = b.add(rewrite.seed, b.pack({at.site(), count}));

  std::string name =
      ("Stateless" + (tfName(at.op) == "RandomStandardNormal" ? "RandomNormal" : tfName(at.op))).str();
  if (name == "StatelessMultinomial") {
    Item logits = at.pinShape(at.in(0));
    int64_t samples = at.pin(at.count(at.scalar(1), "num_samples should be nonnegative, got {}"));
    at.check(logits.rank() == 2, "logits should be a matrix");
    return give(Item::tensor(b.shaped(name, {logits.bounds[0], samples}, at.resultType(),
                                      {logits.data, b.scalar(samples), seed})));
  }
  SmallVector<Int> sizes = at.vector(0);
  Dims bounds;
  for (Int& size : sizes)
    bounds.push_back(at.pin(size = at.count(size, "Dimension {} must be >= 0")));
  SmallVector<Value> operands{b.vector(bounds), seed};
  for (size_t index = 1; index < at.operands.size(); ++index)
    operands.push_back(at.in(index).data);
  if (name == "StatelessRandomUniformInt" && !llvm::is_contained(bounds, 0))
    at.check({&b, b.elementwise("Less", b.getI1Type(), {at.in(1).data, at.in(2).data})},
             "Need minval < maxval");
  return give(Item::tensor(b.shaped(name, bounds, at.resultType(), operands)));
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
  Bool finite(&at.b, at.b.elementwise("IsFinite", at.b.getI1Type(), input.data));
  at.check(!inside(at.b, input) || finite,
           stringAttribute(at.op, "message") + " : Tensor had NaN or Inf values");
  return give(input);
}

} // namespace

void addStateRules(Rules& rules) {
  rules["ReadVariableOp"] = [](Step& at) { return give(variableIn(at)); };
  rules["AssignVariableOp"] = [](Step& at) { return assign(at, at.in(1)); };
  rules["AssignAddVariableOp"] = rules["AssignSubVariableOp"] = update;
  for (const char* name : {"ResourceScatterAdd", "ResourceScatterSub", "ResourceScatterMin",
                           "ResourceScatterMax", "ResourceScatterUpdate"})
    rules[name] = scatter;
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
  for (const char* name :
       {"RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", "Multinomial"})
    rules[name] = draw;
  rules["Assert"] = assertion;
  rules["CheckNumerics"] = rules["CheckNumericsV2"] = checkNumerics;
}

} // namespace tensorspool::xla
