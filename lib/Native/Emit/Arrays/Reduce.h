#pragma once

#include "Recipes.h"

namespace tensorspool::native {

enum class Reduction { Sum, Prod, Max, Min, ArgMax, ArgMin };

/// Computes the result now, without the reduced axes. ArgMax and ArgMin take one axis, and give `positions`.
/// They can also write to the memory `extremes` what Max or Min gives, for little more work.
Array reduce(Emitter& emitter, Reduction reduction, const Array& input, llvm::ArrayRef<int64_t> axes,
             DType positions = DType::Int32, const Array* extremes = nullptr);

} // namespace tensorspool::native
