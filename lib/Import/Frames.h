// When each node of a graph runs, which TensorFlow 1 says with Enter, Switch, Merge, NextIteration and Exit.
//
// A node lies in a *frame*: the graph itself, or one loop. Within it, the node runs only if all the literals
// of its *guard* hold. A Switch adds a literal to its outputs, and a Merge of both sides takes it away. A
// loop's own predicate is a literal too: its body is guarded by it, its exits by its negation, and its
// *header* by neither.
#pragma once

#include "Graph.h"

#include <deque>

namespace tensorspool::importer {

/// Functions, loops and branches may nest this deep.
inline constexpr int kMaxNesting = 200;

struct Literal {
  Port predicate;
  bool value = true;
  auto operator<=>(const Literal&) const = default;
};

/// A predicate comes after the literals without which it has no value.
using Guard = std::vector<Literal>;

/// What is scheduled as a whole: a node, or a loop as its parent frame sees it.
struct Unit {
  int frame = 0;
  int position = 0;
  const Guard* guard = nullptr;                 ///< Null if the unit never runs.
  llvm::SmallVector<int, 3> operands, controls; ///< Units of the same frame, and for an Enter its loop.
  std::optional<Port> joins;                    ///< The predicate of a Merge of two branches.
};

struct Frame {
  int parent = -1, depth = 0;
  int unit = -1;      ///< In the parent frame.
  int predicate = -1; ///< The LoopCond.
  bool isStateful = false;
  std::vector<int> units, enters, variables; ///< A loop's variables are its Merge nodes.
};

class Frames {
public:
  /// Throws for control flow that has no structured form.
  explicit Frames(const Graph& graph);

  /// Null for a tensor that never has a value.
  const Guard* guardOf(Port port) const;
  /// The frame in which a node's outputs are seen.
  int outputFrame(int node) const;
  /// The input of a loop variable that comes from this op: "Enter" or "NextIteration".
  std::optional<Port> inputFrom(int merge, llvm::StringRef op) const;
  /// Null for a unit that is a node.
  const Frame* loopOf(int unit) const;

  std::vector<Frame> frames; ///< The graph itself comes first.
  std::vector<Unit> units;   ///< One for each node, and then one for each loop.

private:
  bool is(int node, llvm::StringRef op) const { return graph_.nodes[node].op == op; }
  bool isVariable(int node) const { return is(node, "Merge") && inputFrom(node, "NextIteration"); }
  int unitOf(int node) const { return is(node, "Exit") ? frames[units[node].frame].unit : node; }
  void check(bool condition, int unit, std::string_view fault) const;

  std::vector<int> sorted() const;
  void assignFrames();
  void connectUnits();
  const Guard* intern(Guard guard, int unit);
  const Guard* both(const Guard* a, const Guard* b, int unit);
  const Guard* guardFor(Literal literal, int unit);
  const Guard* findGuard(int unit);
  const Guard* findMergeGuard(int merge);
  bool runs(const Frame& frame) const;
  void checkLoop(const Frame& loop);

  const Graph& graph_;
  std::deque<Guard> guards_{1};
  std::vector<std::array<const Guard*, 2>> switchGuards_;
  std::vector<Port> sources_; ///< For an Identity, Switch or Enter, the tensor that it passes on.
};

} // namespace tensorspool::importer
