// The last pass before native code. It turns two kinds of loop into a `spool.parallel` region: one whose
// steps are independent, as tf.map_fn's are, and one over a batch whose rows never meet.
#pragma once

#include "tensorspool/Analysis/Span.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

/// On a GPU, a loop is split whatever its size, or else it becomes a region of one tile.
enum class Place { Cpu, GpuRows, WholeGpu };

struct ParallelTarget {
  /// How many float32 numbers fill a vector, and how many vector registers there are.
  int lanes = 8, registers = 16;
  /// Whether the back end has code for the op that calls no kernel, at least at small sizes.
  std::function<bool(mlir::Operation*)> isInline = [](mlir::Operation*) { return true; };
  bool splitsRows = true;
  /// For each loop, outer ones first. Empty where all are for the CPU.
  std::vector<Place> places;
};

/// What became of a loop.
struct LoopPlan {
  runtime::Origin loop;
  /// Its position in ParallelTarget::places.
  size_t number = 0;
  Place place = Place::Cpu;
  /// Null if the loop stays whole.
  mlir::Operation* region = nullptr;
  int64_t rows = 1; ///< Of a tile.
  /// How it is split, or why it is not. With a culprit, the rest of a sentence that starts with that op.
  std::string text;
  std::optional<runtime::Origin> culprit;
  /// What holds if the back end declines the region's lanes. Empty if the loop then stays whole.
  std::string textWithoutLanes;
};

/// Gives a plan for each loop that is not inside a region. No other pass may follow.
std::vector<LoopPlan> parallelize(mlir::func::FuncOp function, const ParallelTarget& target);

// For a GPU, these replace those of a loop's random ops that they can by ops which can be split by rows.
void spellOutCategorical(mlir::scf::WhileOp loop);
/// May put a loop with one more variable in its place, and so leave `loop` dangling.
void reserveDraws(mlir::scf::WhileOp loop);
/// Where such a loop's region fails, it returns its numbers and draws them step by step. So an error leaves
/// the generator where TensorFlow would.
void restoreDrawsInFallbacks(mlir::func::FuncOp function);

/// For a GPU: puts a region of one tile in front of some ops without effects or lists, which then run only if
/// it fails. Changes nothing if it throws, which is an Obstacle or whatever `accept` throws.
void makeOneTile(llvm::ArrayRef<mlir::Operation*> ops, llvm::function_ref<void(spool::ParallelOp)> accept);

} // namespace tensorspool
