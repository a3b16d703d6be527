#pragma once

#include <mlir/IR/Operation.h>

namespace tensorspool {

/// Gives an op of TensorFlow's all that an imported one has: the attributes that follow from its types, the
/// defaults of the others, and tf::kStateful. Returns the names of its results, as in "output:0"; nothing for
/// an op that TensorFlow lacks.
std::optional<std::vector<std::string>> completeAttributes(mlir::Operation* op);

} // namespace tensorspool
