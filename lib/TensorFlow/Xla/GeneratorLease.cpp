#include "tensorspool/TensorFlow/Xla/GeneratorLease.h"

#include "tensorspool/TensorFlow/Xla/Operands.h"

namespace tensorspool::interop {

GeneratorLease::GeneratorLease(Handle variable, int64_t words) : variable_(std::move(variable)) {
  std::vector<int64_t> offset(words);
  offset[1] = freshSeed();
  offset_ = integersFor(offset);
  opOn("", "AssignAddVariableOp", {variable_, offset_}).execute(0);
  Handle moved = opOn("", "ReadVariableOp", variable_).type("dtype", runtime::DType::Int64).execute(1)[0];
  state_ = opOn("", "Sub", {moved, offset_}).execute(1)[0];
}

GeneratorLease::~GeneratorLease() {
  try {
    opOn("", "AssignSubVariableOp", {variable_, offset_}).execute(0);
  } catch (const runtime::Error&) {
    return; // Another thread has destroyed the variable.
  }
}

} // namespace tensorspool::interop
