#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/OpImplementation.h>

#include "tensorspool/Cuda/CudaDialect.h.inc"
#define GET_OP_CLASSES
#include "tensorspool/Cuda/CudaOps.h.inc"

namespace tensorspool::cuda {

/// A string attribute of each of these ops: the name of its kernel in the runtime.
inline constexpr llvm::StringLiteral kSiteName = "site";

} // namespace tensorspool::cuda
