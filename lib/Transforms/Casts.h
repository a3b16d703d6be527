// Casts are needed only where a value enters a loop or leaves a region, so a transform strips them, works on
// plain values, and puts them back.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

class WithoutCasts {
public:
  explicit WithoutCasts(mlir::func::FuncOp function);
  WithoutCasts(const WithoutCasts&) = delete;
  ~WithoutCasts();

private:
  mlir::func::FuncOp function_;
};

} // namespace tensorspool
