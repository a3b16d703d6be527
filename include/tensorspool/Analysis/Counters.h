// Loop variables that count the steps, and the conditions that bound them.
#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

/// A unit attribute on a loop of which each variable is a counter, a tensor whose row `step` that step
/// sets, or a new list that each step appends rows to.
inline constexpr llvm::StringLiteral kIndependentSteps = "spool.independent";

/// Whether the variable is 0, 1, 2, ...
bool countsSteps(mlir::scf::WhileOp loop, unsigned variable);

/// The conditions that must all hold for the loop to go on. Each is given as the `n` of `step < n`, where `n`
/// does not change, or as null if it is of any other kind.
llvm::SmallVector<mlir::Value> stepLimits(mlir::scf::WhileOp loop);

/// The `n` of a loop that takes `n` steps and whose condition has no effect, so that counting can stand in
/// for it. Null for any other.
mlir::Value stepCount(mlir::scf::WhileOp loop);

} // namespace tensorspool
