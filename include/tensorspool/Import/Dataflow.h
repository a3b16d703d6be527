// A graph as TensorFlow is about to run it, with loops and branches lowered to Enter, Switch and Merge: what
// each node is to the compiler, and when it runs.
#pragma once

#include "tensorspool/Dialect/TF/Traits.h"
#include "tensorspool/Proto/Message.h"
#include "tensorspool/runtime/DType.h"

#include <map>

namespace tensorspool {

struct Dataflow {
  /// An output of a node. A control edge has the index kControl.
  struct Port {
    static constexpr int kControl = -1;
    int node, index;
    auto operator<=>(const Port&) const = default;
  };

  /// The conditions under which a node runs or a tensor has a value, sorted. Being in a loop is one, and so
  /// is being in its body, or on one side of a branch. Half of a condition's number names its loop or
  /// predicate.
  using Conditions = std::vector<int>;

  enum class Role {
    Constant,
    Plumbing, ///< Only passes values or control on.
    Merge,
    NextStep, ///< Passes a value to the next step of its loop.
    Compiled,
    Hosted,  ///< Compiled code could have TensorFlow run it.
    Foreign, ///< Only TensorFlow's executor can run it.
  };

  struct Node {
    proto::Message definition;
    llvm::StringRef name, op;
    Role role = Role::Foreign;
    /// Of a fused op, those of its first part.
    const OpTraits* traits = &traitsOf(Op::Unknown);
    bool isStateful = false;
    llvm::SmallVector<Port, 3> inputs; ///< Control edges come last.
    llvm::SmallVector<Port, 2> users;  ///< Each is a node, and the position among its inputs.
    llvm::SmallVector<runtime::DType, 2> dtypes;
    int loop = 0; ///< The innermost one.
    const Conditions* conditions = nullptr;
    /// Of its control edge, and then of each output.
    llvm::SmallVector<const Conditions*, 3> outputConditions;

    bool passesOn() const { return role == Role::Plumbing || role == Role::Merge || role == Role::NextStep; }
  };

  struct Loop {
    int parent = -1, depth = 0;
    int predicate = -1; ///< A node.
  };

  /// Of the nodes that the `roots` need. `opList` is as for importGraph(). Throws runtime::Error.
  Dataflow(std::string_view graphDef, std::string_view opList, std::vector<std::string> roots);
  Dataflow(const Dataflow&) = delete;

  const Conditions& conditionsOf(Port port) const {
    return *nodes[port.node].outputConditions[port.index + 1];
  }
  /// Invalid for a control edge.
  runtime::DType dtypeOf(Port port) const {
    return port.index == Port::kControl ? runtime::DType::Invalid : nodes[port.node].dtypes[port.index];
  }

  std::vector<Node> nodes;
  std::vector<Loop> loops; ///< The graph itself comes first.
  /// Each distinct set, with the loop that it lies in.
  std::map<Conditions, int> scopes;
};

} // namespace tensorspool
