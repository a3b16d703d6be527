#include "tensorspool/Cuda/CudaOps.h"

#include "tensorspool/Cuda/CudaDialect.cpp.inc"
#define GET_OP_CLASSES
#include "tensorspool/Cuda/CudaOps.cpp.inc"

void tensorspool::cuda::CudaDialect::initialize() {
  addOperations<LaunchOp, FellShortOp, FirstRowsOp, ToDeviceOp, ToHostOp>();
}
