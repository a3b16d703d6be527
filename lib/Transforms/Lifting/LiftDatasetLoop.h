#pragma once

#include <mlir/IR/Builders.h>
#include <mlir/IR/SymbolTable.h>

namespace tensorspool {

/// Inlines the function that an attribute of the op names, where the builder stands, and gives its results.
using InlineCall =
    llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::Operation*, mlir::Attribute, mlir::ValueRange)>;

/// Builds the loop that a ReduceDataset stands for, and gives its results. Nothing if TensorFlow must run it.
std::optional<llvm::SmallVector<mlir::Value>> liftDatasetLoop(mlir::OpBuilder& builder,
                                                              mlir::Operation* reduce,
                                                              mlir::ValueRange operands,
                                                              mlir::SymbolTable& symbols, InlineCall call);

} // namespace tensorspool
