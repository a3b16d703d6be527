// A token stands for a value of the runtime while that passes through TensorFlow from one compiled function
// to another, as the lists that a loop keeps for its gradient do. That costs the same at any length.
//
// To TensorFlow it is an optional that holds a ticket: a uint64 tensor of a mark and a serial number. The
// value lives for as long as that tensor does.
#pragma once

#include "tensorspool/TensorFlow/Eager.h"
#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::interop {

Owned<TF_Tensor> newToken(const runtime::Tensor& value);
bool isTicket(const runtime::Tensor& tensor);
/// Throws where the value is gone.
runtime::Tensor redeem(const runtime::Tensor& ticket);

} // namespace tensorspool::interop
