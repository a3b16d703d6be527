#include "tensorspool/Dialect/Spool/SpoolDialect.h"

#include "tensorspool/Dialect/Spool/SpoolDialect.cpp.inc"
#define GET_OP_CLASSES
#include "tensorspool/Dialect/Spool/SpoolOps.cpp.inc"

namespace tensorspool::spool {

void SpoolDialect::initialize() { addOperations<CastOp, TruthOp, BranchOp>(); }

mlir::Value castTo(mlir::OpBuilder& builder, mlir::Value value, mlir::Type type) {
  return value.getType() == type ? value : CastOp::create(builder, value.getLoc(), type, value);
}

} // namespace tensorspool::spool
