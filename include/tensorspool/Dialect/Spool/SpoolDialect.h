#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "tensorspool/Dialect/Spool/SpoolDialect.h.inc"
#define GET_OP_CLASSES
#include "tensorspool/Dialect/Spool/SpoolOps.h.inc"

namespace tensorspool::spool {

/// The value itself if it has that type already.
mlir::Value castTo(mlir::OpBuilder& builder, mlir::Value value, mlir::Type type);

} // namespace tensorspool::spool
