// How a loop of a lifted function runs: what each variable does, how many steps there are, and whether one
// step depends on another. `tensorspool-opt -spool-report-loops` prints it. Nothing is cached, so the answers
// hold while a pass changes the loop.
#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

/// What each step adds to the variable; 0 unless that is a constant integer.
int64_t strideOf(mlir::scf::WhileOp loop, unsigned variable);
/// The same for a value, which has a stride only if it is a variable as the loop's body sees it.
int64_t strideOf(mlir::scf::WhileOp loop, mlir::Value value);
/// Whether the variable is 0, 1, 2, ...
bool countsSteps(mlir::scf::WhileOp loop, unsigned variable);
/// Whether the value is such a variable, as the loop's body sees it.
bool isStepNumber(mlir::scf::WhileOp loop, mlir::Value value);
bool isInvariant(mlir::scf::WhileOp loop, unsigned variable);

/// The outermost loop around the op during which the value stays the same; null if there is none.
mlir::Operation* loopInvariantTo(mlir::Value value, mlir::Operation* op);

/// The parts of a condition that hold a scalar variable below or above a value that does not change.
struct Limits {
  struct Limit {
    unsigned variable;
    mlir::Value limit;
    bool isUpper;
  };
  llvm::SmallVector<Limit> each;
  bool areAll; ///< Whether the condition asks nothing else.
};
Limits limitsOf(mlir::scf::WhileOp loop);
/// Values from before the loop that its number of steps does not exceed.
llvm::SmallVector<mlir::Value> stepLimits(mlir::scf::WhileOp loop);
/// The `n` of a loop that takes `n` steps and whose condition has no effect, so that counting can stand in
/// for it. Null for any other.
mlir::Value stepCount(mlir::scf::WhileOp loop);

/// Two handles may name one variable, so a write to any of them counts.
bool mayWriteVariables(mlir::scf::WhileOp loop, bool apartFromDraws = false);

// The rest needs a function without casts.

/// The op that takes the variable first and gives its next value first, if nothing else in the loop sees
/// either.
mlir::Operation* onlyUpdate(mlir::scf::WhileOp loop, unsigned variable);

enum class Role {
  Invariant,
  Counter,   ///< It has a stride.
  OwnSlot,   ///< A new list with a slot for each step. Each step sets its own slot to numbers.
  Rows,      ///< A new list that each step appends rows to.
  Pushed,    ///< A list that each step pushes once to.
  Popped,    ///< A list that each step pops once from.
  Reduction, ///< A running sum, product, minimum or maximum.
  State,     ///< Anything else. Only this and the first two are seen by more than their onlyUpdate().
};
Role roleOf(mlir::scf::WhileOp loop, unsigned variable);
/// Whether the steps have no effects and are counted, and each variable is their number, OwnSlot or Rows.
bool hasIndependentSteps(mlir::scf::WhileOp loop);

} // namespace tensorspool
