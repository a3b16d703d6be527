#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::xla {

#define PASS(name, description) void name(mlir::func::FuncOp function);
#include "tensorspool/Xla/Passes.def"

} // namespace tensorspool::xla
