#pragma once

#include "tensorspool/Cuda/CudaOps.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::cuda {

/// Puts copies between a function's launches and its other ops. `wantsOnDevice` tells of a launch's operands.
/// With `staysOnDevice`, the function's arguments may lie on the GPU, and its results are left where they
/// are.
void placeCopies(mlir::func::FuncOp function, bool staysOnDevice,
                 llvm::function_ref<bool(mlir::OpOperand&)> wantsOnDevice);

/// Whether the op's kernel gives its first operand another shape, without a look at the elements.
bool onlyReshapes(mlir::Operation* op);

} // namespace tensorspool::cuda
