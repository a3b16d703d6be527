#pragma once

#include "tensorspool/TensorFlow/Values.h"

#include <mutex>

namespace tensorspool::interop {

/// The strings that one argument of a function gets call after call, such as a vocabulary, are copied once.
class RepeatedStrings {
public:
  /// A tensor as TensorFlow has it, and as the runtime does. TensorFlow changes none that is referred to.
  struct Both {
    Owned<TF_Tensor> original;
    runtime::Tensor copy;
  };

  /// Whether the tensor has enough strings for their copy to matter.
  static bool suits(const TF_Tensor* tensor);
  /// Keeps the result until the next call, if the last one had the same tensor.
  std::shared_ptr<const Both> import(Owned<TF_Tensor> tensor);

private:
  std::mutex mutex_;
  const void* lastAddress_ = nullptr;
  std::shared_ptr<const Both> kept_;
};

} // namespace tensorspool::interop
