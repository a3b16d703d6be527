#pragma once

#include "Graph.h"

namespace tensorspool::importer {

/// Rewrites TensorFlow 1's reference variables as resource variables: VariableV2 becomes VarHandleOp, Assign
/// becomes AssignVariableOp, and so on. A variable is read when its value is needed, because in TensorFlow an
/// Identity of one shares its memory and sees later assignments.
void rewriteReferences(Graph& graph);

/// Its part that turns Stack into StackV2, and so on. A stack whose handle goes anywhere else stays as it is.
void rewriteReferenceStacks(Graph& graph);

/// The ops that it replaces.
std::vector<llvm::StringRef> referenceOps();

} // namespace tensorspool::importer
