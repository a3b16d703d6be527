#include "Job.h"

#include <protozero/pbf_writer.hpp>

namespace tensorspool::optimizer {

using namespace proto;
using llvm::StringRef;

namespace {

std::vector<StringRef> opsIn(std::string_view graph) {
  std::vector<StringRef> ops;
  for (Message node : Message(graph).messages(GraphDef::node))
    ops.emplace_back(node.bytes(NodeDef::op));
  return ops;
}

} // namespace

std::string opListOf(const Item& item, std::vector<StringRef> ops) {
  llvm::sort(ops);
  ops.erase(llvm::unique(ops), ops.end());
  std::string list;
  protozero::pbf_writer writer(list);
  for (StringRef op : ops)
    if (std::string definition = item.definitionOf(op.str()); !definition.empty())
      writer.add_message(OpList::op, definition);
  return list;
}

Job::Job(const Item& item, const Policy& policy)
    : item(item), policy(policy), ops(opListOf(item, opsIn(item.graph))),
      flow(item.graph, ops, item.preserved), cpus_(policy.host + "/device:CPU:"), firstCpu_(cpus_ + "0") {
  isFunction =
      policy.isEager || !policy.arguments.empty() || llvm::any_of(flow.nodes, [](const Dataflow::Node& node) {
        return node.op == "_Arg" || node.op == "_Retval";
      });
  for (StringRef tensor : item.fetched)
    fetched_.insert(tensor.ltrim('^').split(':').first);
  preserved_.insert_range(item.preserved);
}

const runtime::Shape& Job::symbolicShape(Port port) const {
  shapes_.resize(flow.nodes.size());
  std::vector<runtime::Shape>& shapes = shapes_[port.node];
  if (shapes.empty()) {
    shapes = item.shapesOf(flow.nodes[port.node].name.str());
    shapes.resize(flow.nodes[port.node].dtypes.size(), runtime::Shape::unranked());
  }
  return shapes[port.index];
}

const Policy::Argument* Job::argumentAt(int node) const {
  if (flow.nodes[node].op != "_Arg")
    return nullptr;
  auto index =
      static_cast<size_t>(flow.nodes[node].definition.entry(NodeDef::attr, "index").integer(AttrValue::i));
  return index < policy.arguments.size() ? &policy.arguments[index] : nullptr;
}

StringRef Job::homeOf(int node) const {
  if (isOnCpu(node))
    return deviceOf(node);
  return policy.movesLoops && deviceOf(node).starts_with(policy.host + "/") ? StringRef(firstCpu_) : "";
}

} // namespace tensorspool::optimizer
