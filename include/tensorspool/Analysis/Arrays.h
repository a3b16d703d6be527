#pragma once

#include "tensorspool/Analysis/Ops.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

/// One array, from the op that makes it through all its versions.
struct ArrayUse {
  mlir::Operation* creator;
  mlir::TensorType elements;
  llvm::StringRef storage; ///< "dense", "general", or "none" where it is a view of a tensor
  std::optional<int64_t> length;
  /// Each update that must copy the array, with a later use of the old version.
  llvm::SmallVector<std::pair<mlir::Operation*, mlir::Operation*>> copies;
};

/// The value, and all that it becomes through updates, loops and branches.
llvm::SetVector<mlir::Value> versionsOf(mlir::Value array);

llvm::SmallVector<ArrayUse> findArrays(mlir::func::FuncOp function);

} // namespace tensorspool
