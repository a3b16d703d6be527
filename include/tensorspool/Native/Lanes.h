// Runs the independent steps of a loop side by side, one in each lane of a vector.
//
// This works on the scalar code of the steps, so it covers every inline form, and each lane computes the bits
// that the scalar code would. Branches and inner loops become masks. Whatever calls the runtime, such as an
// error, makes the lanes give up, and the scalar code then does those steps again, in order.
#pragma once

#include <llvm/IR/Function.h>
#include <llvm/IR/Instructions.h>

namespace tensorspool::native {

struct StepLoop {
  /// A runtime::Part that loops over its range of steps, whose numbers fit 31 bits.
  llvm::Function* function;
  /// That loop's counter, from 0.
  llvm::PHINode* counter;
  /// The addresses of the arrays in which each step sets its own row, and which no step reads.
  llvm::SmallVector<llvm::Value*> rows;
  /// The address of the memory in which a step keeps what it needs for itself.
  llvm::Value* scratch;
  int64_t scratchBytes;
};

/// A function with the loop's arguments, which returns the first step that it has not done. Its `end` must be
/// at least `lanes`, for it may repeat earlier steps to fill a vector. Null where lanes would not pay.
llvm::Function* stepsInLanes(const StepLoop& loop, int lanes);

} // namespace tensorspool::native
