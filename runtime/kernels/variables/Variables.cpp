// Ops that read or assign a whole variable.
#include "Families.h"
#include "VariableInputs.h"
#include "indexing/Update.h"
#include "tensorspool/runtime/SharedVariables.h"

namespace tensorspool::runtime {
namespace {

void read(KernelCall& call) { call.setOutput(0, valueOfVariable(call.input(0), call.outputType(0))); }

void assign(KernelCall& call) {
  Variable& variable = variableIn(call.input(0));
  bool checksShape = call.attributes().getOr("validate_shape", false);
  if (checksShape && variable.view)
    variable.view->load();
  const Tensor &old = variable.value, &value = call.input(1);
  if (old.hasValue()) {
    require(old.dtype() == value.dtype(), "Trying to assign variable with wrong dtype. Expected ",
            old.dtype(), " got ", value.dtype());
    require(old.shape() == value.shape() || !checksShape,
            "Trying to assign to variable with tensor with wrong shape. Expected ", old.shape(), " got ",
            value.shape());
  }
  if (isUpdatedOnHost(call, Change::Replace))
    return;
  if (!value.owner() && old.shape() == value.shape() && old.isWritable())
    copyElements(value.dtype(), old.data(), value.data(), value.size());
  else
    variable.value = call.take(1);
}

template <Update How>
void update(KernelCall& call) {
  if (isUpdatedOnHost(call, Change::Add))
    return;
  const Tensor& value = call.input(1);
  RowUpdate apply(How, value.dtype(), value.size());
  apply(valueToUpdate(call.input(0), value.dtype(), value.shape()).data(), 0, value.data(), 0);
}

void shape(KernelCall& call) {
  if (!isReadOnHost(call))
    call.setOutput(0, integerVector(call.outputType(0), valueOfVariable(call.input(0)).shape().dims()));
}

void isInitialized(KernelCall& call) {
  if (!isReadOnHost(call))
    call.setOutput(0, boolScalar(variableIn(call.input(0)).value.hasValue()));
}

/// It changes no value, only what reads cost.
void disableCopyOnRead(KernelCall& call) { variableIn(call.input(0)); }

void betweenSteps(KernelCall& call) {
  VariableView* view = viewOf(call.input(0));
  call.setOutput(0, integerScalar(DType::Int32, view ? view->all().betweenSteps(call) : INT32_MAX));
}

} // namespace

KernelTable variableKernels() {
  static constexpr Kernel kTable[] = {
      {"ReadVariableOp", onVariable<read>},
      {"AssignVariableOp", onVariable<assign>},
      {"AssignAddVariableOp", onVariable<update<Update::Add>>},
      {"AssignSubVariableOp", onVariable<update<Update::Subtract>>},
      {"VariableShape", onVariable<shape>},
      {"VarIsInitializedOp", onVariable<isInitialized>},
      {"_BetweenSteps", betweenSteps},
      {"DisableCopyOnRead", onVariable<disableCopyOnRead>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
