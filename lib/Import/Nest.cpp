#include "Nest.h"

#include "Frames.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Import/CreateOp.h"

namespace tensorspool::importer {

using namespace mlir;

namespace {

/// What a branch gives in place of a value that only its other side computes.
Value createFiller(OpBuilder builder, Location location, TensorType type) {
  Type element = type.getElementType();
  auto f32 = TypeAttr::get(builder.getF32Type());
  if (isa<tf::ResourceType>(element))
    return createOp(builder, location, "StackV2", createConstant(builder, location, 0), type,
                    {{"elem_type", f32},
                     {"stack_name", builder.getStringAttr("")},
                     {tf::kStateful, builder.getUnitAttr()}})
        ->getResult(0);
  if (isa<tf::VariantType>(element)) {
    Value unknown = createConstant(builder, location, -1);
    return createOp(builder, location, "EmptyTensorList", {unknown, unknown}, type,
                    {{"element_dtype", f32}, {"shape_type", TypeAttr::get(builder.getI32Type())}})
        ->getResult(0);
  }
  runtime::Shape shape;
  for (int64_t dim : tf::shapeOf(type))
    shape.append(std::max<int64_t>(dim, 0));
  return createConstant(
      builder, location,
      tf::toAttribute(builder.getContext(), runtime::Tensor::zeros(tf::dtypeOf(type), shape)));
}

bool hasState(Nest::Scope& scope) {
  return llvm::any_of(scope.function.front(), [](Operation& op) { return op.hasAttr(tf::kStateful); });
}

} // namespace

Nest::Nest(ModuleBuilder& module, func::FuncOp function) : module_(module), top_{function} {
  scopes_[&function.front()] = &top_;
}

Nest::Construct& Nest::addConstruct(Scope& scope, ArrayRef<StringRef> names, Location location) {
  if (scope.depth >= kMaxNesting)
    fail(runtime::Code::Unimplemented, "Loops and branches nest more than ", kMaxNesting, " deep");
  OpBuilder builder = scope.builder();
  Construct& construct = constructs_.emplace_back();
  construct.parent = &scope;
  construct.anchor = createOp(builder, location, "NoOp", {}, {}, {});
  for (auto [inner, name] : llvm::zip(construct.scopes, names)) {
    inner = {module_.startFunction(name, location), &construct, scope.depth + 1};
    scopes_[&inner.function.front()] = &inner;
  }
  return construct;
}

Nest::Construct& Nest::addBranch(Scope& scope, Value predicate, Location location) {
  predicate = reach(predicate, scope);
  Construct& branch = addConstruct(scope, {"if_else", "if_then"}, location);
  branch.predicate = predicate;
  return branch;
}

Nest::Construct& Nest::addLoop(Scope& scope, ValueRange firstValues, TypeRange types, Location location) {
  auto operands = llvm::map_to_vector(firstValues, [&](Value value) { return reach(value, scope); });
  Construct& loop = addConstruct(scope, {"while_cond", "while_body"}, location);
  loop.operands.assign(operands);
  for (Type type : types) {
    addResult(loop, type);
    for (Scope& inner : loop.scopes)
      inner.function.front().addArgument(type, location);
  }
  return loop;
}

Value Nest::addResult(Construct& construct, Type type) {
  OpBuilder builder(construct.anchor);
  auto standIn = UnrealizedConversionCastOp::create(builder, construct.anchor->getLoc(), type, ValueRange());
  return construct.results.emplace_back(standIn.getResult(0));
}

Value Nest::join(Construct& branch, Value ifFalse, Value ifTrue, Type type) {
  Value sides[] = {reach(ifFalse, branch.scopes[0]), reach(ifTrue, branch.scopes[1])};
  for (auto [scope, side] : llvm::zip(branch.scopes, sides))
    scope.results.push_back(side);
  return addResult(branch, type);
}

Value Nest::reach(Value value, Scope& scope) {
  Scope& home = *scopes_.at(value.getParentBlock());
  if (&home == &scope)
    return value;

  if (Operation* op = value.getDefiningOp(); op && op->getName().getStringRef() == "tf.Const") {
    Value& copy = copiedConstants_[{value, &scope}];
    if (!copy)
      copy = OpBuilder::atBlockBegin(&scope.function.front()).clone(*op)->getResult(0);
    return copy;
  }

  Scope* outer = &scope;
  while (outer->depth > home.depth)
    outer = outer->owner->parent;
  if (outer == &home) {
    Construct& owner = *scope.owner;
    Value operand = reach(value, *owner.parent);
    auto [entry, isNew] = owner.captured.try_emplace(operand, owner.operands.size());
    if (isNew) {
      owner.operands.push_back(operand);
      for (Scope& inner : owner.scopes)
        inner.function.front().addArgument(operand.getType(), operand.getLoc());
    }
    return scope.function.front().getArgument(entry->second);
  }

  if (!exported_.contains(value)) {
    Construct& branch = *home.owner;
    runtime::require(branch.predicate && (!scope.owner || scope.owner != &branch),
                     "A tensor is used where it has no value");
    bool side = &home == &branch.scopes[1];
    Value filler =
        createFiller(branch.scopes[!side].builder(), value.getLoc(), cast<TensorType>(value.getType()));
    Value result = join(branch, side ? filler : value, side ? value : filler, value.getType());
    exported_[value] = result;
  }
  return reach(exported_[value], scope);
}

void Nest::finish(ValueRange results) {
  ModuleBuilder::finishFunction(top_.function, results);
  for (Construct& construct : constructs_) {
    if (!construct.predicate) {
      Scope& body = construct.scopes[1];
      llvm::append_range(body.results, body.function.front().getArguments().drop_front(body.results.size()));
    }
    for (Scope& scope : construct.scopes)
      ModuleBuilder::finishFunction(scope.function, scope.results);
  }
  // Inner ops first, so that the outer ones see whether they are stateful.
  for (Construct& construct : llvm::reverse(constructs_))
    replaceAnchor(construct);
  for (Construct& construct : constructs_) {
    for (auto [standIn, result] : llvm::zip(construct.results, construct.anchor->getResults())) {
      standIn.replaceAllUsesWith(result);
      standIn.getDefiningOp()->erase();
    }
  }
}

void Nest::replaceAnchor(Construct& construct) {
  OpBuilder builder(construct.anchor);
  auto symbol = [&](int index) { return FlatSymbolRefAttr::get(construct.scopes[index].function); };
  SmallVector<Value> operands = construct.operands;
  SmallVector<Type> types(ValueRange(construct.results).getTypes());
  NamedAttrList attributes;
  if (construct.predicate) {
    attributes.assign({{"Tcond", TypeAttr::get(builder.getI1Type())},
                       {"Tin", dtypeList(builder, ValueRange(operands).getTypes())},
                       {"Tout", dtypeList(builder, types)},
                       {"else_branch", symbol(0)},
                       {"then_branch", symbol(1)}});
    operands.insert(operands.begin(), construct.predicate);
  } else {
    llvm::append_range(types, ValueRange(operands).drop_front(types.size()).getTypes());
    attributes.assign({{"T", dtypeList(builder, types)},
                       {"cond", symbol(0)},
                       {"body", symbol(1)},
                       {"parallel_iterations", builder.getI64IntegerAttr(1)}});
  }
  attributes.set("output_shapes", builder.getArrayAttr({}));
  std::string name = construct.predicate ? "If" : "While";
  if (llvm::any_of(construct.scopes, hasState))
    attributes.set(tf::kStateful, builder.getUnitAttr());
  else
    name = "Stateless" + name;
  Operation* op = createOp(builder, construct.anchor->getLoc(), name, operands, types, attributes);
  std::exchange(construct.anchor, op)->erase();
}

} // namespace tensorspool::importer
