#pragma once

#include "Builder.h"

namespace tensorspool::xla {

using LoopStep = llvm::function_ref<SmallVector<Value>(const Int& counter, mlir::ValueRange variables)>;

/// Builds a loop, and gives its variables after the last step.
SmallVector<Value> repeatWhile(Builder& b, mlir::ValueRange start,
                               llvm::function_ref<Bool(mlir::ValueRange)> goesOn,
                               llvm::function_ref<SmallVector<Value>(mlir::ValueRange)> step);

/// Builds a loop of `count` steps, which must be positive, and gives its variables after the last.
SmallVector<Value> repeat(Builder& b, int64_t count, mlir::ValueRange start, LoopStep step);

} // namespace tensorspool::xla
