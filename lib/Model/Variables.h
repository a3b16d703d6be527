#pragma once

#include "tensorspool/Model/SavedGraph.h"

namespace tensorspool {

/// Replaces the VarHandleOps of `@main`. A variable that is only ever read becomes a constant, and any other
/// a further argument. Returns the initial values of those.
std::vector<runtime::Tensor> bindVariables(mlir::ModuleOp module, SavedGraph& saved);

} // namespace tensorspool
