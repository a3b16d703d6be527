#pragma once

#include "tensorspool/TensorFlow/RepeatedStrings.h"

#include <llvm/ADT/DenseMap.h>

namespace tensorspool::interop {

/// Runs ops with TensorFlow's kernels, for one call: those that we do not compile, and those on its
/// variables.
class Fallback final : public runtime::Host {
public:
  /// Ops with a state of their own keep it from one call to the next of the same `instance`. Sets
  /// `*copiedFromDevice` if a result lived on an accelerator.
  Fallback(int64_t instance, bool mayCompute, bool* copiedFromDevice)
      : instance_(instance), mayCompute_(mayCompute), copiedFromDevice_(copiedFromDevice) {}
  void run(const runtime::Site& site, std::span<const runtime::Tensor> inputs,
           std::span<runtime::Tensor> outputs) override;
  /// An op that is given the copy then gets the original.
  void remember(std::shared_ptr<const RepeatedStrings::Both> strings) {
    strings_.push_back(std::move(strings));
  }
  /// The same for the handle of a variable, as wrapping one anew costs more than a small update does. The
  /// original has to outlive this.
  void remember(const runtime::Tensor& copy, TFE_TensorHandle* original) {
    handles_[copy.object()] = {runtime::Ref<runtime::Object>::share(copy.object()), original};
  }

private:
  void addInput(EagerOp& op, const runtime::Tensor& input) const;
  void updateEach(const runtime::Site& site, std::span<const runtime::Tensor> handlesAndValues) const;
  runtime::Tensor fetchOptional(const runtime::Site& site, const runtime::Tensor& iterator);
  void followLocks(const runtime::Site& site, std::span<const runtime::Tensor> inputs,
                   std::span<const runtime::Tensor> outputs);

  int64_t instance_;
  bool mayCompute_; ///< Or only act on what is TensorFlow's own.
  bool* copiedFromDevice_;
  /// Of the critical sections that the call is in. After an error they outlast its last updates.
  std::vector<runtime::Ref<HeldTensor>> locks_;
  std::vector<std::shared_ptr<const RepeatedStrings::Both>> strings_;
  llvm::DenseMap<const runtime::Object*, std::pair<runtime::Ref<runtime::Object>, TFE_TensorHandle*>>
      handles_;
};

} // namespace tensorspool::interop
