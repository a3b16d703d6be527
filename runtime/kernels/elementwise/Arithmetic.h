// Sums and conversions that several families of kernels share.
#pragma once

#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::runtime {

/// sum += term. They have one numeric dtype and one number of elements, and `sum` may be written.
void addInto(Tensor& sum, const Tensor& term);
/// sum[i * sumStride] += term[i * termStride] for i in [0, count). Strides count elements.
void addInto(DType dtype, void* sum, const void* term, int64_t count, int64_t sumStride = 1,
             int64_t termStride = 1);

/// Converts numbers as Cast does.
void convertElements(DType toType, void* to, DType fromType, const void* from, int64_t count);
/// The tensor itself where it has that dtype already.
Tensor convert(Tensor tensor, DType dtype);
/// Any other tensor than a complex one is its own conjugate.
Tensor conjugated(Tensor tensor);

} // namespace tensorspool::runtime
