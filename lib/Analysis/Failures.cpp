#include "tensorspool/Analysis/Failures.h"

#include "tensorspool/Analysis/RunKernel.h"

#include <mlir/Dialect/Traits.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// Whether the op succeeds or fails by the shapes of its operands and the values of its constants alone.
bool failsOnlyByShape(Operation* op) {
  StringRef name = tfName(op);
  if (llvm::is_contained({"MatMul", "BatchMatMulV2", "Einsum", "AddN", "BiasAdd", "Pack", "Unpack", "Squeeze",
                          "Softmax", "LogSoftmax"},
                         name))
    return true;
  if (name == "Split" || name == "Fill")
    return static_cast<bool>(constantOf(op->getOperand(0)));
  if (name == "ConcatV2")
    return static_cast<bool>(constantOf(op->getOperands().back()));
  return llvm::is_contained({"Reshape", "ExpandDims", "Transpose", "StridedSlice", "SplitV", "Tile",
                             "BroadcastTo", "Sum", "Mean", "Max", "Min", "ReverseV2", "Range"},
                            name) &&
         llvm::all_of(op->getOperands().drop_front(), constantOf);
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
  auto elements = op->getAttrOfType<TypeAttr>("element_dtype");
  if (tfName(op).ends_with("Variant") ||
      (elements && tf::dtypeOf(elements.getValue()) == runtime::DType::Variant))
    return true;
  return llvm::is_contained({"ReadVariableOp", "EmptyTensorList", "TensorListPushBack", "OptionalFromValue",
                             "OptionalNone", "FakeParam", "ZerosLike", "OnesLike"},
                            tfName(op)) ||
         (effectOf(op) == Effect::ReadsState && llvm::all_of(op->getOperands(), constantOf));
}

} // namespace

bool cannotFail(Operation* op) {
  StringRef name = tfName(op);
  if (llvm::is_contained({"Const", "Shape", "Size", "Rank"}, name))
    return true;
  if (isElementwise(name) && op->getNumOperands() == 1)
    return true;
  auto isStatic = [](Value value) { return shapeOf(value).isFull() && !holdsObjects(dtypeOf(value)); };
  if (name.empty() || !llvm::all_of(op->getOperands(), isStatic) || !llvm::all_of(op->getResults(), isStatic))
    return false;
  // Shapes that only a call has fixed need not fit.
  if (isElementwise(name) &&
      !OpTrait::util::staticallyKnownBroadcastable(llvm::map_to_vector(op->getOperands(), [](Value operand) {
        return SmallVector<int64_t, 6>(cast<TensorType>(operand.getType()).getShape());
      })))
    return false;
  if (isElementwise(name))
    return !isInteger(dtypeOf(op->getResult(0))) ||
           !(name.contains("Div") || name.contains("Mod") || name == "Pow");
  return name == "ZerosLike" || name == "OnesLike" || (failsOnlyByShape(op) && succeedsOnZeros(op));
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
