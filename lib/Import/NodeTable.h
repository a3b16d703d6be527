#pragma once

#include "Library.h"
#include "tensorspool/Import/ImportGraph.h"

#include <llvm/ADT/DenseSet.h>

namespace tensorspool::importer {

/// How a node names an input: "node", "node:1" or "^node", and in a function also "node:output:1".
struct TensorName {
  explicit TensorName(llvm::StringRef text);

  llvm::StringRef node, output;
  int index = 0;
  bool isControl = false;
};

/// The NodeDefs of a graph or function, and which of them are needed. It knows names only, so that a node
/// that is not needed may hold anything.
class NodeTable {
public:
  /// The nodes that the fetches and targets need, short of the feeds.
  NodeTable(proto::Message graphDef, const GraphSignature& signature);
  /// The nodes that a function's results, control outputs and stateful ops need.
  NodeTable(proto::Message functionDef, Library& library);

  /// In the order stored.
  std::vector<proto::Message> needed() const;
  /// Throws if there is none.
  proto::Message node(llvm::StringRef name) const { return nodes_[indexOf(name)]; }
  /// Which feed or function argument the name stands for. A control edge from a fed placeholder counts.
  std::optional<int> argument(const TensorName& name) const;
  bool usesArgument(int position) const { return usedArguments_.contains(position); }

private:
  void index(std::vector<proto::Message> nodes);
  int indexOf(llvm::StringRef name) const;
  void keep(std::vector<llvm::StringRef> names);

  std::vector<proto::Message> nodes_;
  std::vector<bool> needed_;
  llvm::DenseMap<llvm::StringRef, int> indices_;
  llvm::DenseMap<std::pair<llvm::StringRef, int64_t>, int> arguments_;
  llvm::DenseSet<int> usedArguments_;
  bool isFunction_ = false;
};

} // namespace tensorspool::importer
