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
  Variables& variables_;
};

} // namespace tensorspool::python
