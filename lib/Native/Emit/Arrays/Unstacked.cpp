#include "Unstacked.h"

#include "tensorspool/Analysis/Failures.h"

#include "Recipes.h"

namespace tensorspool::native {

using mlir::Operation;

namespace {

/// Whether the op can fail by its index alone, and gives what is known of the tensor.
bool isPlainUse(Operation* user, DType dtype, const runtime::Shape& tensor) {
  bool stacks = is(user, Op::TensorListStack);
  if (!stacks && !is(user, Op::TensorListGetItem))
    return is(user, Op::TensorListLength);
  runtime::Shape given = stacks ? tensor : tensor.from(1), proven = shapeOf(user->getResult(0));
  if (dtypeOf(user->getResult(0)) != dtype || !admitsRows(user->getOperands().back(), tensor) ||
      !proven.hasRank() || !compatible(given, proven) || merge(given, proven) != given)
    return false;
  if (!stacks)
    return shapeOf(user->getOperand(1)).rank() == 0;
  // TensorFlow stacks an empty list only if it was told the whole shape.
  int64_t expected = intAttribute(user, "num_elements", -1);
  bool isWhole = tensor[0] > 0 || (tensor.from(1).isFull() &&
                                   llvm::equal(*constantIntegers(user->getOperand(1)), tensor.from(1)) &&
                                   shapeOf(user->getOperand(1)).rank() == 1);
  return isWhole && (expected == -1 || expected == tensor[0]);
}

bool alwaysUnstacks(Operation* unstack, const runtime::Shape& shape) {
  return shape.rank() >= 1 && isInline(dtypeOf(unstack->getOperand(0))) &&
         admitsRows(unstack->getOperand(1), shape);
}

/// Makes the list after all, so that the read's kernel can word the error.
void refuseRead(Emitter& emitter) {
  Frame& frame = emitter.frame;
  Operation* unstack = emitter.op->getOperand(0).getDefiningOp();
  Cell slot = frame.cells.newSlot(Cells::kAnySize);
  frame.callKernel(unstack, {{emitter.in(0)}, {emitter[unstack->getOperand(1)]}}, slot);
  frame.refuse(emitter.op, {{frame.inSlot(slot, DType::Variant, {})}, {emitter.in(1)}, {emitter.in(2)}});
}

} // namespace

bool alwaysUnstacks(Operation* unstack) { return alwaysUnstacks(unstack, shapeOf(unstack->getOperand(0))); }

bool readsRows(Operation* user, Operation* unstack) {
  return isPlainUse(user, dtypeOf(unstack->getOperand(0)), shapeOf(unstack->getOperand(0)));
}

bool keepUnstacked(Emitter& emitter) {
  Array tensor = emitter.in(0);
  runtime::Shape shape = tensor.shape();
  if (!alwaysUnstacks(emitter.op, shape) || !llvm::all_of(emitter.op->getUsers(), [&](Operation* user) {
        return isPlainUse(user, tensor.dtype, shape);
      }))
    return false;
  return emitter.define(emitter.frame.contiguous(tensor));
}

bool useUnstacked(Emitter& emitter) {
  Code& code = emitter.code;
  Array tensor = emitter.in(0);
  if (tensor.dtype == DType::Variant)
    return false;
  if (is(emitter.op, Op::TensorListStack))
    return emitter.define(tensor);
  if (is(emitter.op, Op::TensorListLength))
    return emitter.define({.kind = Array::Registers,
                           .dtype = DType::Int32,
                           .chunks = {code.CreateTrunc(tensor.dims[0], code.getInt32Ty())}});
  Ir index = code.toIndex(code.scalar(emitter.in(1)), DType::Int32);
  code.leaveUnless(code.CreateICmpULT(index, tensor.dims[0]), [&] { refuseRead(emitter); });
  return emitter.define(rowOf(emitter, tensor, 0, index));
}

} // namespace tensorspool::native
