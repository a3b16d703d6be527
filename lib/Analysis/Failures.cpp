#include "tensorspool/Analysis/Failures.h"

#include "tensorspool/Analysis/Ops.h"

#include <mlir/Dialect/Traits.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// Whether the op succeeds or fails by the shapes of its operands and the values of its constants alone.
bool failsOnlyByShape(Operation* op) {
  return is(op, Trait::FailsByShape) && llvm::all_of(op->getOpOperands(), [](OpOperand& operand) {
           return !isSizeOperand(operand) || constantOf(operand.get());
         });
}

/// Inference assumes that an op succeeds, so a static result does not prove that its operands fit. Trying
/// costs what the hoisted op will at each call.
bool succeedsOnZeros(Operation* op) {
  try {
    auto operands = llvm::map_to_vector<2>(op->getOperands(), [](Value operand) {
      DenseElementsAttr constant = constantOf(operand);
      return constant ? tf::toTensor(constant) : runtime::Tensor::zeros(dtypeOf(operand), shapeOf(operand));
    });
    return runKernel(op, operands).has_value();
  } catch (const runtime::Error&) {
    return false; // The operands do not fit in memory.
  }
}

/// Ops that only carry values about, or draw them. Their errors are not worth keeping them for.
bool isBookkeeping(Operation* op) {
  // tf.map_fn wraps ragged rows in variants, and keeps those in lists.
  return is(op, Trait::Bookkeeping) || (is(op, Family::List) && itemDType(op) == runtime::DType::Variant) ||
         (effectOf(op) == Effect::ReadsState && llvm::all_of(op->getOperands(), constantOf));
}

} // namespace

bool admitsRows(Value elementShape, const runtime::Shape& tensor) {
  std::optional<Integers> dims = constantIntegers(elementShape);
  if (!dims || shapeOf(elementShape).rank() != 1)
    return dims == Integers{-1} && shapeOf(elementShape).rank() == 0;
  return llvm::equal(*dims, tensor.from(1),
                     [](int64_t asked, int64_t dim) { return asked == -1 || (asked == dim && dim >= 0); });
}

bool cannotFail(Operation* op) {
  bool isElementwise = is(op, Family::Elementwise);
  if (is(op, Trait::NeverFails) || (isElementwise && op->getNumOperands() == 1))
    return true;
  if (is(op, Op::TensorListLength) && is(op->getOperand(0).getDefiningOp(), Trait::MakesCollection))
    return true;
  auto isStatic = [](Value value) { return shapeOf(value).isFull() && !holdsObjects(dtypeOf(value)); };
  if (tfName(op).empty() || !llvm::all_of(op->getOperands(), isStatic) ||
      !llvm::all_of(op->getResults(), isStatic))
    return false;
  // Shapes that only a call has fixed need not fit.
  if (isElementwise &&
      !OpTrait::util::staticallyKnownBroadcastable(llvm::map_to_vector(op->getOperands(), [](Value operand) {
        return SmallVector<int64_t, 6>(cast<TensorType>(operand.getType()).getShape());
      })))
    return false;
  if (isElementwise)
    return !isInteger(dtypeOf(op->getResult(0))) || !is(op, Trait::FailsOnIntegers);
  return is(op, Trait::ReadsOnlyShape) || (failsOnlyByShape(op) && succeedsOnZeros(op));
}

bool belongsToGradient(Operation* op) {
  runtime::Origin origin = tf::originOf(op->getLoc());
  return llvm::any_of(llvm::split(origin.node, '/'), [](StringRef scope) {
    return scope == "gradient_tape" || scope.rtrim("_0123456789") == "gradients";
  });
}

bool makesCheck(Operation* op) {
  return !tfName(op).empty() && !isBookkeeping(op) && !belongsToGradient(op) && !cannotFail(op);
}

} // namespace tensorspool
