// Which nodes only TensorFlow's executor may run.
#pragma once

#include "Job.h"

namespace tensorspool::optimizer {

class Obstacles {
public:
  explicit Obstacles(const Job& job);

  /// Why the node cannot be in a part that runs in this loop, for the user. Empty if it can.
  std::string of(int node, int loop) const;
  /// For what only the compiler finds.
  void add(int node, std::string reason) { found_[node] = std::move(reason); }

  /// Nodes that share lists have one number, and so do those that share arrays or stacks of TensorFlow 1.
  /// Others have -1.
  int listsOf(int node) const { return lists_[node]; }
  int arraysOf(int node) const { return arrays_[node]; }
  /// Whether the node may wait for another op of the graph, or for another thread.
  bool mayWait(int node) const;

private:
  std::string ofState(int node, bool isInLoop) const;

  const Job& job_;
  std::vector<bool> isNeeded_;
  std::vector<int> lists_, arrays_;
  llvm::DenseMap<int, std::string> found_;
};

} // namespace tensorspool::optimizer
