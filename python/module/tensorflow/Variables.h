#pragma once

#include "Values.h"
#include "tensorspool/runtime/Variable.h"

namespace tensorspool::python {

/// The variables of one call: each is read into a cell before it, and stored back after it if written.
class Variables {
public:
  Variables() = default;
  Variables(const Variables&) = delete;
  ~Variables();

  /// The argument to pass for a variable's handle. A variable that is added twice has one cell.
  runtime::Tensor add(Owned<TF_Tensor> handle, runtime::DType dtype, bool mayBeWritten);
  /// Waits until no other call updates those that this one may, so that no update is lost.
  void lock(const std::atomic<bool>& interrupt);
  void load(bool* copiedFromDevice = nullptr);
  void store();

  /// TensorFlow's handle where the tensor is a cell's, or names the same variable; else null.
  const HeldTensor* handleOf(const runtime::Tensor& tensor) const;
  /// The tensor, with TensorFlow's handle in place of a cell.
  runtime::Tensor withoutCell(runtime::Tensor tensor) const;

private:
  struct Cell {
    runtime::Ref<runtime::Variable> variable;
    runtime::Ref<HeldTensor> handle;
    runtime::DType dtype;
    bool mayBeWritten;
  };
  void loadTogether(bool* copiedFromDevice);

  std::vector<Cell> cells_;
  std::vector<const void*> locked_;
};

} // namespace tensorspool::python
