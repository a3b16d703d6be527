#pragma once

#include "tensorspool/Model/SavedGraph.h"

namespace tensorspool {

struct BoundVariables {
  std::vector<ResourceName> names; ///< Of the arguments that were added.
  std::vector<runtime::Tensor> savedValues;
  bool areAssigned = false;
};

/// Replaces the VarHandleOps of `@main`. A variable that is only ever read becomes a constant, unless an init
/// op has yet to give it its value. Any other becomes a further argument.
BoundVariables bindVariables(mlir::ModuleOp module, SavedGraph& saved,
                             const std::set<ResourceName>& initialisedLater);

} // namespace tensorspool
