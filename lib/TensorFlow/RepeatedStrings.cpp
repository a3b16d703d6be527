#include "tensorspool/TensorFlow/RepeatedStrings.h"

namespace tensorspool::interop {

bool RepeatedStrings::suits(const TF_Tensor* tensor) {
  constexpr int64_t kMany = 256;
  return TF_TensorType(tensor) == runtime::DType::String && shapeOf(tensor).size() >= kMany;
}

std::shared_ptr<const RepeatedStrings::Both> RepeatedStrings::import(Owned<TF_Tensor> tensor) {
  std::unique_lock lock(mutex_);
  const void* address = TF_TensorData(tensor.get());
  bool repeats = std::exchange(lastAddress_, address) == address;
  if (kept_ && TF_TensorData(kept_->original.get()) == address &&
      kept_->copy.shape() == shapeOf(tensor.get()))
    return kept_;
  std::shared_ptr<const Both> stale = std::exchange(kept_, nullptr);
  lock.unlock();
  runtime::Tensor copy = importStrings(tensor.get());
  auto both = std::make_shared<const Both>(Both{std::move(tensor), std::move(copy)});
  lock.lock();
  if (repeats)
    kept_ = both;
  return both;
}

} // namespace tensorspool::interop
