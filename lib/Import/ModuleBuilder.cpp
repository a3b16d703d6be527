#include "ModuleBuilder.h"

#include "Cases.h"
#include "Frames.h"
#include "FusedOps.h"
#include "References.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Dialect/TF/OpSyntax.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Import/CreateOp.h"

namespace tensorspool::importer {

using namespace mlir;
using runtime::Code;

func::FuncOp ModuleBuilder::addGraph(Graph graph, StringRef name) {
  MLIRContext* context = module_.getContext();
  func::FuncOp function = startFunction(name, tf::locationOf(context, {.function = graph.function.str()}));
  for (const Node& argument : ArrayRef(graph.nodes).take_front(graph.argumentCount))
    function.front().addArgument(argument.types[0], tf::locationOf(context, graph.originOf(argument)));
  chainCases(graph);
  rewriteReferences(graph);
  schedule(*this, graph, function);
  return function;
}

func::FuncOp ModuleBuilder::startFunction(StringRef stem, Location location) {
  std::string name = stem.str();
  while (symbols_.contains(name))
    name = (stem + "_" + Twine(++suffix_)).str();
  auto function = func::FuncOp::create(location, name, FunctionType::get(module_.getContext(), {}, {}));
  function.setPrivate();
  function.addEntryBlock();
  module_.push_back(function);
  return symbols_[name] = function;
}

void ModuleBuilder::finishFunction(func::FuncOp function, ValueRange results) {
  auto builder = OpBuilder::atBlockEnd(&function.front());
  func::ReturnOp::create(builder, function.getLoc(), results);
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(), results.getTypes()));
}

ValueRange ModuleBuilder::addNode(OpBuilder& builder, const Graph& graph, const Node& node,
                                  ValueRange operands) {
  StringRef op = node.op;
  NamedAttrList attributes = node.attributes;
  if (library_.function(op)) {
    attributes.clear();
    if (Attribute checked = node.attributes.get(kChecked))
      attributes.set(kChecked, checked);
    attributes.set("f", FlatSymbolRefAttr::get(builder.getContext(), op));
    attributes.set("Tin", dtypeList(builder, operands.getTypes()));
    attributes.set("Tout", dtypeList(builder, node.types));
    for (StringRef name : {"config", "config_proto", "executor_type"})
      attributes.set(name, builder.getStringAttr(""));
    op = node.isStateful() ? "StatefulPartitionedCall" : "PartitionedCall";
  } else if (op == "PlaceholderWithDefault") {
    attributes.assign({builder.getNamedAttr("T", node.attributes.get("dtype"))});
    op = "Identity";
  }
  return graph.located(node, [&] {
    Location location = tf::locationOf(builder.getContext(), graph.originOf(node));
    if (Operation* last = emitUnfused(builder, location, node, operands))
      return last->getResults();
    OperationState state(location, ("tf." + op).str());
    for (NamedAttribute attribute : attributes)
      state.addAttribute(attribute.getName(), importCallees(attribute.getValue()));
    if (node.isStateful())
      state.attributes.set(tf::kStateful, builder.getUnitAttr());
    state.addOperands(operands);
    state.addTypes(node.types);
    Operation* created = builder.create(state);
    checkCallees(created);
    return created->getResults();
  });
}

Attribute ModuleBuilder::importCallees(Attribute attribute) {
  if (auto list = dyn_cast<ArrayAttr>(attribute); list && !list.empty() && isa<FlatSymbolRefAttr>(list[0]))
    return ArrayAttr::get(list.getContext(),
                          llvm::map_to_vector(list, [&](Attribute item) { return importCallees(item); }));
  auto symbol = dyn_cast<FlatSymbolRefAttr>(attribute);
  if (!symbol || symbol.getValue().empty())
    return attribute;
  if (library_.function(symbol.getValue()))
    return FlatSymbolRefAttr::get(importFunction(library_.implementationOf(symbol.getValue())));
  // SymbolicGradient names an op.
  if (!library_.signature(symbol.getValue()) || symbols_.contains(symbol.getValue()))
    fail(Code::InvalidArgument, "The graph has no function named '", symbol.getValue().str(), "'");
  return attribute;
}

func::FuncOp ModuleBuilder::importFunction(StringRef name) {
  auto [entry, isNew] = callees_.try_emplace(name);
  Callee& callee = entry->second;
  if (!isNew && !callee.function)
    fail(Code::Unimplemented, "The function '", name.str(), "' calls itself, which is not supported");
  if (depth_ + callee.height >= kMaxNesting)
    fail(Code::Unimplemented, "Functions, loops and branches nest more than ", kMaxNesting, " deep");
  if (isNew) {
    int outerDeepest = std::exchange(deepest_, ++depth_);
    callee.function = addGraph(readFunction(module_.getContext(), library_, name), name);
    callee.height = std::exchange(deepest_, outerDeepest) - depth_--;
  }
  deepest_ = std::max(deepest_, depth_ + 1 + callee.height);
  return callee.function;
}

void ModuleBuilder::checkCallees(Operation* op) {
  std::optional<tf::FunctionalOp> form = tf::asFunctional(op);
  if (!form)
    return;
  runtime::require(!form->callees.empty(), "Expected at least one branch");
  TypeRange arguments(op->getOperands().drop_front(form->firstArgument()));
  for (auto [index, callee] : llvm::enumerate(form->callees)) {
    StringRef name = callee ? callee.getValue() : "";
    func::FuncOp function = symbols_.lookup(name);
    runtime::require(
        function && tf::sameDTypes(function.getArgumentTypes(), arguments) &&
            (form->givesResults(index) ? tf::sameDTypes(function.getResultTypes(), op->getResultTypes())
                                       : function.getNumResults() == 1),
        "The function '", name.str(), "' does not have the inputs and outputs that its caller expects");
  }
}

} // namespace tensorspool::importer
