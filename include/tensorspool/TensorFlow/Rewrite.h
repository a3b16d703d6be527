// What `enable()` does to a graph that TensorFlow is about to run: each part that gains from being compiled
// becomes one op. The choice depends on the graph and the policy alone.
#pragma once

#include "tensorspool/Driver/Compile.h"

#include <functional>

namespace tensorspool::optimizer {

struct Policy {
  static constexpr int64_t kEndless = std::numeric_limits<int64_t>::max();
  /// What to count on where a graph gets one chance, and nobody counts its calls.
  static constexpr int64_t kUsualCalls = 1000;

  /// What is known of an argument of the function, apart from the graph.
  struct Argument {
    runtime::Shape shape = runtime::Shape::unranked(); ///< At the first call.
    std::vector<runtime::TensorType> elements;         ///< As in Feed.
  };

  /// A graph without a loop is compiled if that pays within this many calls.
  int64_t calls = 0;
  /// Compile every loop, whatever the gain. With endless calls and no loop, compile the largest run of ops.
  bool forces = false;
  /// Whether a loop may hold ops that TensorFlow has to run.
  bool fallback = true;
  /// Whether the graph's variables, tables and iterators are those of the eager context, which alone compiled
  /// code can reach. Otherwise it can only be handed the values of variables.
  bool isEager = false;
  /// Whether a loop may move from an accelerator to the CPU.
  bool movesLoops = false;
  /// What the names of this process's devices begin with.
  std::string host = "/job:localhost/replica:0/task:0";
  /// JSON, as in the interface of a Source.
  std::string options = "{}";
  std::vector<Argument> arguments;
};

/// The attributes of a part's op.
struct PartSource {
  std::string key, graph, ops, interface;
};

struct Item {
  std::string_view graph;                      ///< A GraphDef whose nodes have all been placed.
  std::vector<std::string> fetched, preserved; ///< Nodes. The preserved ones include those that are fed.
  /// The OpDef of an op, or nothing.
  std::function<std::string(const std::string& op)> definitionOf;
  /// Of a node's outputs; may be empty. Unknown dimensions that are known to be equal have one number below
  /// -1.
  std::function<std::vector<runtime::Shape>(const std::string& node)> shapesOf;
  /// Throws runtime::Error.
  std::function<CompileReport(const PartSource&)> compile;
};

struct Outcome {
  std::string graph;              ///< Empty if it stays as it is.
  std::vector<std::string> parts; ///< The GraphDef of each.
  /// Why TensorFlow keeps the graph or a loop of it, and what the user can do.
  std::vector<std::string> reasons;
  /// The `Policy::calls` from which a graph that stays would be compiled. 0 if there is none, or if its
  /// results might then change by more than rounding.
  int64_t callsToPay = 0;
};

/// Whatever goes wrong is a reason to leave the graph as it is.
Outcome rewrite(const Item& item, const Policy& policy);

} // namespace tensorspool::optimizer
