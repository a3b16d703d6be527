#include "tensorspool/Import/Dataflow.h"

#include "Cases.h"
#include "Frames.h"
#include "FusedOps.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Import/CreateOp.h"

namespace tensorspool {

using namespace mlir;
using namespace proto;
using Role = Dataflow::Role;

namespace {

/// Asks of the op that the node would become.
void classify(MLIRContext& context, const importer::Graph& graph, const importer::Node& from,
              Dataflow::Node& node) {
  if (!from.signature || from.op == "PlaceholderWithDefault")
    return;
  auto isReference = [](const auto& argument) { return argument.isReference; };
  auto givesReference = [&](const importer::Node& each) {
    return each.signature && llvm::any_of(each.signature->outputs, isReference);
  };
  // An Identity of a reference is the variable's memory, and so shows later updates.
  if (givesReference(from) || (from.op == "Identity" && givesReference(graph.nodes[from.inputs[0].node])) ||
      llvm::any_of(from.signature->inputs, isReference) ||
      llvm::any_of(from.signature->attributes, [](const auto& each) { return each.kind.contains("func"); }))
    return;
  if (from.op == "Const" || from.op == "Merge" || from.op == "NextIteration") {
    node.role = from.op == "Const" ? Role::Constant : from.op == "Merge" ? Role::Merge : Role::NextStep;
    return;
  }
  Block block;
  auto builder = OpBuilder(&context);
  builder.setInsertionPointToEnd(&block);
  Location location = builder.getUnknownLoc();
  for (importer::Port input : from.inputs)
    block.addArgument(graph.typeOf(input), location);
  if (!importer::emitUnfused(builder, location, from, block.getArguments()))
    builder.create(location, builder.getStringAttr("tf." + from.op), block.getArguments(), from.types,
                   from.attributes);
  node.traits = &traitsOf(&block.front());
  if (node.traits->is(Trait::Forwards) ||
      llvm::is_contained({"ControlTrigger", "Enter", "Exit", "LoopCond", "Switch", "_SwitchN"}, from.op))
    node.role = Role::Plumbing;
  else if (llvm::none_of(llvm::make_pointer_range(block), runsOnHost))
    node.role = Role::Compiled;
  else if (!from.op.starts_with('_') &&
           (!from.isStateful() || !node.traits->is(Family::Unknown) || from.op.starts_with("LookupTable")))
    node.role = Role::Hosted;
}

/// Numbers the literals of Frames.h, and the frames themselves.
class ConditionTable {
public:
  ConditionTable(const importer::Frames& frames, Dataflow& flow) : frames_(frames), flow_(flow) {}

  const Dataflow::Conditions* of(int frame, const importer::Guard* guard) {
    auto [known, isNew] = known_.try_emplace({frame, guard});
    if (!isNew)
      return known->second;
    Dataflow::Conditions all;
    if (frame > 0) {
      const importer::Unit& loop = frames_.units[frames_.frames[frame].unit];
      all = *of(loop.frame, loop.guard);
      all.push_back(2 * numberOf({-1, frame}));
    }
    // What never runs has a condition of its own.
    for (importer::Literal literal : guard ? *guard : importer::Guard{{{-1, 0}}})
      all.push_back(2 * numberOf(literal.predicate) + literal.value);
    llvm::sort(all);
    all.erase(llvm::unique(all), all.end());
    return known->second = &flow_.scopes.emplace(std::move(all), frame).first->first;
  }

private:
  int numberOf(importer::Port subject) {
    return numbers_.try_emplace(subject, numbers_.size()).first->second;
  }

  const importer::Frames& frames_;
  Dataflow& flow_;
  std::map<importer::Port, int> numbers_;
  std::map<std::pair<int, const importer::Guard*>, const Dataflow::Conditions*> known_;
};

} // namespace

Dataflow::Dataflow(std::string_view graphDef, std::string_view opList, std::vector<std::string> roots) {
  GraphSignature signature{.targets = std::move(roots)};
  llvm::DenseMap<StringRef, Message> definitions;
  for (Message node : Message(graphDef).messages(GraphDef::node)) {
    StringRef name = node.bytes(NodeDef::name), op = node.bytes(NodeDef::op);
    definitions[name] = node;
    if (op == "Placeholder" || op == "PlaceholderV2")
      signature.feeds.push_back({name.str()});
  }
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<tf::TFDialect>();
  importer::Library library{Message(graphDef), Message(opList)};
  importer::Graph graph = importer::readGraph(&context, library, Message(graphDef), signature);

  nodes.resize(graph.nodes.size());
  for (auto [index, from, node] : llvm::enumerate(graph.nodes, nodes)) {
    node.definition = definitions.at(from.name);
    node.name = node.definition.bytes(NodeDef::name);
    node.op = node.definition.bytes(NodeDef::op);
    node.isStateful = from.isStateful();
    for (Type type : from.types)
      node.dtypes.push_back(tf::dtypeOf(type));
    for (importer::Port input : from.inputs)
      node.inputs.push_back({input.node, input.index});
    for (int control : from.controls)
      node.inputs.push_back({control, Port::kControl});
    for (auto [position, input] : llvm::enumerate(node.inputs))
      nodes[input.node].users.push_back({static_cast<int>(index), static_cast<int>(position)});
    if (!library.function(from.op))
      classify(context, graph, from, node);
  }

  for (importer::Node& node : graph.nodes)
    if (node.op.starts_with("Ref"))
      node.op.consume_front("Ref");
  std::map<importer::Port, importer::Port> moved = importer::chainCases(graph);
  importer::Frames frames(graph);
  for (const importer::Frame& frame : frames.frames)
    loops.push_back({frame.parent, frame.depth, frame.predicate});
  ConditionTable table(frames, *this);
  for (auto [position, node] : llvm::enumerate(nodes)) {
    int index = static_cast<int>(position), outputLoop = frames.outputFrame(index);
    node.loop = frames.units[index].frame;
    node.conditions = table.of(node.loop, frames.units[index].guard);
    bool leavesLoop = outputLoop != node.loop;
    node.outputConditions = {leavesLoop ? table.of(outputLoop, frames.guardOf({index})) : node.conditions};
    for (importer::Port port{index}; port.index < std::ssize(node.dtypes); ++port.index)
      node.outputConditions.push_back(
          table.of(outputLoop, frames.guardOf(moved.contains(port) ? moved[port] : port)));
  }
}

} // namespace tensorspool
