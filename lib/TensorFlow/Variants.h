// Variant tensors, such as lists. TensorFlow's C API cannot look inside one, so they cross in the form that
// its SerializeTensor and ParseTensor ops use, which keeps unset slots, uneven shapes and nesting.
#pragma once

#include "tensorspool/TensorFlow/Eager.h"
#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::interop {

runtime::Tensor importVariants(Owned<TF_Tensor> tensor);
Owned<TF_Tensor> exportVariants(const runtime::Tensor& tensor);

} // namespace tensorspool::interop
