// The ops of the spool dialect, for operands whose shape or dtype generated code does not handle itself.
#include "Families.h"
#include "common/Inputs.h"
#include "tensorspool/runtime/Delegate.h"

namespace tensorspool::runtime {
namespace {

bool isNonzero(const Tensor& scalar) {
  switch (scalar.dtype()) {
  case DType::Bool:
    return *scalar.data<bool>();
  case DType::Float32:
    return *scalar.data<float>() != 0;
  case DType::Float64:
    return *scalar.data<double>() != 0;
  case DType::String:
    return !textAt(scalar).empty();
  default:
    require(isInteger(scalar.dtype()), scalar.dtype(), " cannot be converted to a boolean");
    return scalar.integer() != 0;
  }
}

void truth(KernelCall& call) {
  const Tensor& condition = call.input(0);
  *call.output(0, {}).data<bool>() = condition.rank() == 0 ? isNonzero(condition) : condition.size() > 0;
}

void branch(KernelCall& call) {
  require(call.input(0).rank() == 0, "branch_index must be scalar");
  *call.output(0, {}).data<int64_t>() = call.input(0).integer();
}

void delegate(KernelCall& call) { call.attribute<Tensor>("code").object<Delegate>()->run(call); }

} // namespace

KernelTable steeringKernels() {
  static constexpr Kernel kTable[] = {{"_Cast", [](KernelCall& call) { call.setOutput(0, call.take(0)); }},
                                      {"_Truth", truth},
                                      {"_Branch", branch},
                                      {"_Launch", delegate},
                                      {"_FellShort", delegate},
                                      {"_FirstRows", delegate},
                                      {"_ToDevice", delegate},
                                      {"_ToHost", delegate}};
  return kTable;
}

} // namespace tensorspool::runtime
