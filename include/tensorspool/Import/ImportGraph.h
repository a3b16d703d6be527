#pragma once

#include "tensorspool/runtime/Program.h"

#include <mlir/IR/BuiltinOps.h>

namespace tensorspool {

/// A tensor of the graph that the caller supplies.
struct Feed {
  std::string tensor; ///< "x:0"
  /// A dtype of Invalid, or an unknown rank, stands for what the graph itself says.
  runtime::TensorType type;
  /// For the handle of a variable, the type of its value.
  std::optional<runtime::TensorType> variable;
  /// For a list or an optional, the type of its elements, then of their elements, and so on. The program
  /// trusts that every slot reads as that type, so the caller must check it.
  std::vector<runtime::TensorType> elements;
};

struct GraphSignature {
  std::vector<Feed> feeds;
  std::vector<std::string> fetches; ///< Tensors.
  std::vector<std::string> targets; ///< Nodes that run for their effects.
};

/// Turns a serialized GraphDef into a module of the tf dialect. Throws runtime::Error.
///
/// - `@main` takes the feeds and returns the fetches. Each library function that an op names is a private
///   function. Only the nodes that fetches, targets and control outputs need are imported.
/// - A node becomes a generic `"tf.Op"` with all its attributes, defaults included, at tf::locationOf() its
///   origin, and with tf::kStateful if it is. Control edges become the order of the ops.
/// - Control flow is functional: `While`, `If`, `Case`, their stateless forms and the partitioned calls.
/// - A result's type has the shape that tracing recorded, if any. That is a hint, whereas the types of
///   `@main`'s arguments are checked at each call. A call's operand types need not equal its callee's.
///
/// `opList` is a serialized OpList that describes ops beyond TensorFlow's own.
mlir::OwningOpRef<mlir::ModuleOp> importGraph(mlir::MLIRContext& context, std::string_view graphDef,
                                              const GraphSignature& signature, std::string_view opList = {});

} // namespace tensorspool
