// Matrix products for generated code. Those in a loop keep something in `kept` from one step to the next.
#pragma once

#include "tensorspool/runtime/Abi.h"

namespace tensorspool::runtime {

// Each is the function of its name in Abi.h.
void multiply(Frame& frame, const Product& product);
void multiplyBatch(Frame& frame, const ProductBatch& batch);
const void* multiplyAhead(Frame& frame, Product product, Ref<Object>& kept, int64_t index, int64_t count);
void multiplyLater(Frame& frame, const Product& product, Ref<Object>& kept);
void finishProducts(Frame& frame, const Ref<Object>& kept, void* sum);

} // namespace tensorspool::runtime
