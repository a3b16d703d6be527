// One graph on its way through the optimizer.
#pragma once

#include "tensorspool/Import/Dataflow.h"
#include "tensorspool/TensorFlow/Rewrite.h"

#include <llvm/ADT/StringSet.h>

namespace tensorspool::optimizer {

using Port = Dataflow::Port;
using Role = Dataflow::Role;

struct Job {
  /// Throws runtime::Error.
  Job(const Item& item, const Policy& policy);

  const Dataflow::Node& operator[](int node) const { return flow.nodes[node]; }
  int size() const { return static_cast<int>(flow.nodes.size()); }

  /// As Item::shapesOf spells it.
  const runtime::Shape& symbolicShape(Port port) const;
  /// Null unless the node is an argument of the function that the policy describes.
  const Policy::Argument* argumentAt(int node) const;
  bool isFetched(int node) const { return fetched_.contains(flow.nodes[node].name); }
  bool isPreserved(int node) const { return preserved_.contains(flow.nodes[node].name); }
  llvm::StringRef deviceOf(int node) const {
    return flow.nodes[node].definition.bytes(proto::NodeDef::device);
  }
  bool isOnCpu(int node) const { return deviceOf(node).starts_with(cpus_); }
  /// Where compiled code would run the node. Empty if it cannot.
  llvm::StringRef homeOf(int node) const;

  const Item& item;
  const Policy& policy;
  /// Otherwise it is a Session's graph.
  bool isFunction = false;
  const std::string ops; ///< An OpList.
  const Dataflow flow;

private:
  llvm::StringSet<> fetched_, preserved_;
  std::string cpus_, firstCpu_;
  mutable std::vector<std::vector<runtime::Shape>> shapes_;
};

/// Nodes that become one op.
struct Part {
  std::vector<int> nodes;
  const Dataflow::Conditions* scope = nullptr; ///< When that op runs.
  int loop = 0;                                ///< The loop around it.
  llvm::StringRef device;
  bool hasLoop = false;
};

/// The OpList of these ops.
std::string opListOf(const Item& item, std::vector<llvm::StringRef> ops);

} // namespace tensorspool::optimizer
