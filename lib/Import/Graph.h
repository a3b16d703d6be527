// A GraphDef or FunctionDef on its way to the IR: pruned, decoded and checked, but still a dataflow graph.
#pragma once

#include "Library.h"
#include "tensorspool/Import/ImportGraph.h"

namespace tensorspool::importer {

/// An output of a node.
struct Port {
  int node = -1;
  int index = 0;
  auto operator<=>(const Port&) const = default;
};

struct Node {
  llvm::StringRef name;
  llvm::StringRef op;                     ///< Empty for an argument.
  const OpSignature* signature = nullptr; ///< Null for an argument.
  mlir::NamedAttrList attributes;
  llvm::SmallVector<Port, 3> inputs;
  llvm::SmallVector<int, 1> controls;
  llvm::SmallVector<mlir::Type, 1> types; ///< Of the outputs.
  int position = 0;                       ///< Nodes run in this order where the edges allow.

  bool isStateful() const { return signature && signature->stateful; }
};

struct Graph {
  llvm::StringRef function; ///< Empty for the top-level graph.
  std::vector<Node> nodes;  ///< The arguments come first. Every other node must run.
  int argumentCount = 0;
  std::vector<Port> results;

  mlir::Type typeOf(Port port) const { return nodes[port.node].types[port.index]; }
  runtime::Origin originOf(const Node& node) const {
    return {node.op.str(), node.name.str(), function.str()};
  }

  /// Calls `action`, and gives the node as the origin of any error that has none yet.
  template <class Action>
  auto located(const Node& node, Action action) const {
    try {
      return action();
    } catch (runtime::Error& error) {
      if (error.origin.op.empty())
        error.origin = originOf(node);
      throw;
    }
  }
  /// Throws an error that is located at the node.
  template <class... Parts>
  [[noreturn]] void fail(const Node& node, runtime::Code code, const Parts&... parts) const {
    std::ostringstream text;
    (text << ... << parts);
    throw runtime::Error(code, text.str(), originOf(node));
  }
};

Graph readGraph(mlir::MLIRContext* context, Library& library, proto::Message graphDef,
                const GraphSignature& signature);
Graph readFunction(mlir::MLIRContext* context, Library& library, llvm::StringRef name);

} // namespace tensorspool::importer
