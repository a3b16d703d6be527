#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

/// Replaces a loop or a branch by one with one more result. The caller adds what flows into it.
mlir::Operation* withResult(mlir::Operation* op, mlir::Type type);
/// The same for a loop, whose blocks get the variable too.
mlir::scf::WhileOp withVariable(mlir::scf::WhileOp loop, mlir::Type type);

/// The write, if the variable is a new array with a slot for each step, and each step sets its own slot to
/// numbers and does nothing else with the array. Needs a function without casts.
mlir::Operation* writeOfOwnSlot(mlir::scf::WhileOp loop, unsigned variable);

} // namespace tensorspool
