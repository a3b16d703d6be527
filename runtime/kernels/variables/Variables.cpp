// Ops that read or assign a whole variable.
#include "Families.h"
#include "VariableInputs.h"
#include "indexing/Update.h"

namespace tensorspool::runtime {
namespace {

void read(KernelCall& call) { call.setOutput(0, valueOfVariable(call.input(0), call.outputType(0))); }

void assign(KernelCall& call) {
  Variable& variable = variableIn(call.input(0));
  const Tensor &old = variable.value, &value = call.input(1);
  if (old.hasValue()) {
    require(old.dtype() == value.dtype(), "Trying to assign variable with wrong dtype. Expected ",
            old.dtype(), " got ", value.dtype());
    require(old.shape() == value.shape() || !call.attributes().getOr("validate_shape", false),
            "Trying to assign to variable with tensor with wrong shape. Expected ", old.shape(), " got ",
            value.shape());
  }
  if (!value.owner() && old.shape() == value.shape() && old.isWritable())
    copyElements(value.dtype(), old.data(), value.data(), value.size());
  else
    variable.value = call.take(1);
  variable.written = true;
}

template <Update How>
void update(KernelCall& call) {
  const Tensor& value = call.input(1);
  const Shape& shape = valueOfVariable(call.input(0), value.dtype()).shape();
  require(shape == value.shape(), "Cannot update variable with shape ", shape, " using a Tensor with shape ",
          value.shape(), ", shapes must be equal.");
  RowUpdate apply(How, value.dtype(), value.size());
  apply(valueToUpdate(call.input(0)).data(), 0, value.data(), 0);
}

void shape(KernelCall& call) {
  call.setOutput(0, integerVector(call.outputType(0), valueOfVariable(call.input(0)).shape().dims()));
}

void isInitialized(KernelCall& call) {
  call.setOutput(0, boolScalar(variableIn(call.input(0)).value.hasValue()));
}

/// Reads never copy here.
void disableCopyOnRead(KernelCall& call) { variableIn(call.input(0)); }

} // namespace

KernelTable variableKernels() {
  static constexpr Kernel kTable[] = {
      {"ReadVariableOp", onHandle<Variable, read>},
      {"AssignVariableOp", onHandle<Variable, assign>},
      {"AssignAddVariableOp", onHandle<Variable, update<Update::Add>>},
      {"AssignSubVariableOp", onHandle<Variable, update<Update::Subtract>>},
      {"VariableShape", onHandle<Variable, shape>},
      {"VarIsInitializedOp", onHandle<Variable, isInitialized>},
      {"DisableCopyOnRead", onHandle<Variable, disableCopyOnRead>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
