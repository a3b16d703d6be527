// Ops that did not come from the importer, and the signatures that TensorFlow declares for them.
#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tensorspool {

/// Gives an op of TensorFlow's all that an imported one has: the attributes that follow from its types, the
/// defaults of the others, and tf::kStateful. Returns the names of its results, as in "output:0"; nothing for
/// an op that TensorFlow lacks.
std::optional<std::vector<std::string>> completeAttributes(mlir::Operation* op);

/// Checks of a module that was read from text what importGraph() makes sure of: each of TensorFlow's ops has
/// the operands and results of its signature, and each constant the type of its value.
mlir::LogicalResult verifySignatures(mlir::ModuleOp module);

} // namespace tensorspool
