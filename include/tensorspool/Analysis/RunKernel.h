#pragma once

#include "tensorspool/Analysis/Ops.h"

namespace tensorspool {

/// The results of a stateless op on these operands, computed at compile time. Nothing if the op fails, has
/// an effect or has no kernel.
std::optional<std::vector<runtime::Tensor>> runKernel(mlir::Operation* op,
                                                      llvm::MutableArrayRef<runtime::Tensor> operands);

} // namespace tensorspool
