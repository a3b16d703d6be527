// What a loaded model needs around its programs, in Python and in a library of its own alike.
#pragma once

#include "tensorspool/runtime/Program.h"

namespace tensorspool::runtime {

/// The variables that a model keeps from one call to the next.
class ModelState {
public:
  void start(std::vector<Tensor> initialValues);
  const std::vector<Tensor>& initialValues() const { return initialValues_; }
  void reset();

  /// The program takes the inputs and then the variables. If there are any, calls take turns.
  std::vector<Tensor> run(const Program& program, std::vector<Tensor> inputs, const RunOptions& options = {});

private:
  std::vector<Tensor> initialValues_, handles_;
  std::mutex mutex_;
};

/// Throws InvalidArgument unless the dtype and shape are what the input with this name takes.
void checkInput(std::string_view name, const TensorType& expected, DType dtype, const Shape& shape);

/// The message, with the node that it is about.
std::string describe(const Error& error);

} // namespace tensorspool::runtime
