#include "tensorspool/Dialect/Spool/SpoolDialect.h"

#include "tensorspool/Dialect/Spool/KernelOps.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "tensorspool/Dialect/Spool/SpoolDialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "tensorspool/Dialect/Spool/SpoolTypes.cpp.inc"
#define GET_OP_CLASSES
#include "tensorspool/Dialect/Spool/ControlOps.cpp.inc"
#define GET_OP_CLASSES
#include "tensorspool/Dialect/Spool/KernelOps.cpp.inc"

namespace tensorspool::spool {

void SpoolDialect::initialize() {
  addTypes<ListType>();
  addOperations<CastOp, TruthOp, BranchOp,
#define GET_OP_LIST
#include "tensorspool/Dialect/Spool/KernelOps.cpp.inc"
                >();
  addOperations<
#define GET_OP_LIST
#include "tensorspool/Dialect/Spool/ParallelOps.cpp.inc"
      >();
}

} // namespace tensorspool::spool
