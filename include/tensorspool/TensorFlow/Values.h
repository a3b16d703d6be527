// Values that cross between TensorFlow and the runtime. Numbers share their memory. Strings and lists are
// copied. Any other variant, and any resource, stays TensorFlow's.
#pragma once

#include "tensorspool/TensorFlow/Eager.h"
#include "tensorspool/runtime/Kernel.h"

namespace tensorspool::interop {

/// A tensor of TensorFlow's: the owner of a view of its numbers, or the element of a scalar handle.
struct HeldTensor final : runtime::HostObject {
  explicit HeldTensor(Owned<TF_Tensor> tensor) : tensor(std::move(tensor)) {}
  Owned<TF_Tensor> tensor;
};

/// A tensor for TensorFlow to read, which lasts at least as long as this and the value it was made from.
class Exported {
public:
  explicit Exported(Owned<TF_Tensor> made) : made_(std::move(made)), tensor_(made_.get()) {}
  explicit Exported(const HeldTensor& held) : tensor_(held.tensor.get()) {}
  operator TF_Tensor*() const { return tensor_; }

private:
  Owned<TF_Tensor> made_;
  TF_Tensor* tensor_;
};

runtime::Shape shapeOf(const TF_Tensor* tensor);
/// Equal for all handles of one resource, whether or not they are copies of each other.
uint64_t identityOf(const TF_Tensor* resource);
runtime::Tensor importStrings(const TF_Tensor* tensor);
runtime::Tensor fromTensorFlow(Owned<TF_Tensor> tensor);
Exported toTensorFlow(const runtime::Tensor& tensor);
/// The same, but a variant is wrapped in a token: see Tokens.h.
Exported toTensorFlowOrToken(const runtime::Tensor& tensor);

} // namespace tensorspool::interop
