#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "tensorspool/Dialect/Spool/SpoolDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "tensorspool/Dialect/Spool/SpoolTypes.h.inc"
#define GET_OP_CLASSES
#include "tensorspool/Dialect/Spool/ControlOps.h.inc"

namespace tensorspool::spool {

/// The value itself if it has that type already.
mlir::Value castTo(mlir::OpBuilder& builder, mlir::Value value, mlir::Type type);

llvm::SmallVector<mlir::Value> castAll(mlir::OpBuilder& builder, mlir::ValueRange values,
                                       mlir::TypeRange types);

/// A branch on the truth of a tensor. Leaves both blocks to be filled.
mlir::scf::IfOp createBranch(mlir::OpBuilder& builder, mlir::Location location, mlir::Value flag,
                             mlir::TypeRange results);
/// A loop that goes on while `verdict` gives a true tensor. Leaves the builder in its body, which is empty.
mlir::scf::WhileOp createLoop(mlir::OpBuilder& builder, mlir::Location location, mlir::ValueRange start,
                              llvm::function_ref<mlir::Value(mlir::ValueRange)> verdict);

/// Replaces a loop or a branch by one with one more result. The caller adds what flows into it.
mlir::Operation* withResult(mlir::Operation* op, mlir::Type type);
/// The same for a loop, whose blocks get the variable too.
mlir::scf::WhileOp withVariable(mlir::scf::WhileOp loop, mlir::Type type);

} // namespace tensorspool::spool
