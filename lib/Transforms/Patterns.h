// What passes have in common.
#pragma once

#include "TfBuilder.h"
#include "tensorspool/Analysis/Loops.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Transforms/Transforms.h"

namespace tensorspool {

/// Casts are needed only where a value enters a loop or leaves a region, so a pass strips them, works on
/// plain values, and puts them back.
class WithoutCasts {
public:
  explicit WithoutCasts(mlir::func::FuncOp function);
  WithoutCasts(const WithoutCasts&) = delete;
  ~WithoutCasts();

private:
  mlir::func::FuncOp function_;
};

/// After a pass has changed what a list holds, until inferShapes() finds that.
void forgetItems(mlir::Value list);

/// Ends the loop, before its own condition is asked, unless `makeFlag` gives a true scalar.
void endUnless(mlir::scf::WhileOp loop, llvm::function_ref<mlir::Value(TfBuilder&)> makeFlag);

/// The sum, if the op is the `Reshape(Sum(g, axes), shape)` that is the gradient of a broadcast from `shape`.
mlir::Operation* sumOverBroadcast(mlir::Operation* reshape);

} // namespace tensorspool
