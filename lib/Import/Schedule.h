#pragma once

#include "ModuleBuilder.h"

namespace tensorspool::importer {

/// Fills the function with the graph's nodes, in an order that its edges allow. The loops and branches of
/// TensorFlow 1 become While and If.
void schedule(ModuleBuilder& module, const Graph& graph, mlir::func::FuncOp function);

} // namespace tensorspool::importer
