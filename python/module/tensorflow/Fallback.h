#pragma once

#include "Variables.h"

namespace tensorspool::python {

/// Runs the ops that we do not compile with TensorFlow's kernels.
class Fallback final : public runtime::Host {
public:
  explicit Fallback(Variables& variables) : variables_(variables) {}
  void run(const runtime::Site& site, std::span<const runtime::Tensor> inputs,
           std::span<runtime::Tensor> outputs) override;

private:
  bool mayUseVariables(const std::string& op) const;

  Variables& variables_;
  bool hasPassedVariable_ = false;
};

} // namespace tensorspool::python
