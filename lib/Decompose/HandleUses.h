#pragma once

#include <mlir/IR/BuiltinOps.h>

namespace tensorspool::decompose {

/// Calls are followed by recursion, which must end before the stack does.
inline constexpr size_t kDeepestCall = 256;

/// The ops that have the handle as their first operand, in program order. The handle is followed through
/// identities, into callees and out of them. With `within`, only those in the callees and regions of that op.
llvm::SmallVector<mlir::Operation*> usersOf(mlir::Value handle, mlir::Operation* within = nullptr);

} // namespace tensorspool::decompose
