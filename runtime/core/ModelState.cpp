#include "tensorspool/runtime/ModelState.h"

#include "tensorspool/runtime/Variable.h"

namespace tensorspool::runtime {

void ModelState::start(std::vector<Tensor> initialValues) {
  initialValues_ = std::move(initialValues);
  for (const Tensor& value : initialValues_)
    handles_.push_back(Tensor::ofObject(DType::Resource, make<Variable>(value)));
}

void ModelState::reset() {
  std::lock_guard lock(mutex_);
  for (size_t index = 0; index < handles_.size(); ++index)
    handles_[index].object<Variable>()->value = initialValues_[index];
}

std::vector<Tensor> ModelState::run(const Program& program, std::vector<Tensor> inputs,
                                    const RunOptions& options) {
  if (handles_.empty())
    return program.run(std::move(inputs), options);
  std::lock_guard lock(mutex_);
  inputs.insert(inputs.end(), handles_.begin(), handles_.end());
  return program.run(std::move(inputs), options);
}

void checkInput(std::string_view name, const TensorType& expected, DType dtype, const Shape& shape) {
  require(dtype == expected.dtype, "The input '", name, "' must have dtype ", expected.dtype, ", but has ",
          dtype);
  require(compatible(shape, expected.shape), "The input '", name, "' must have shape ", expected.shape,
          ", but has ", shape);
}

std::string describe(const Error& error) {
  const auto& [op, node, function] = error.origin;
  if (node.empty())
    return error.message;
  return error.message + "\n  at " + op + " '" + node + "'" + (function.empty() ? "" : " in " + function);
}

} // namespace tensorspool::runtime
