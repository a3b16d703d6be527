#include "Casts.h"
#include "tensorspool/Analysis/RunKernel.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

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
    auto operands = llvm::map_to_vector(op->getOperands(), [](Value operand) {
      DenseElementsAttr constant = constantOf(operand);
      return constant ? tf::toTensor(constant) : runtime::Tensor::zeros(dtypeOf(operand), shapeOf(operand));
    });
    return runKernel(op, operands).has_value();
  } catch (const runtime::Error&) {
    return false; // The operands do not fit in memory.
  }
}

/// A loop may run no step at all, and must then raise nothing.
bool cannotFail(Operation* op) {
  StringRef name = tfName(op);
  if (llvm::is_contained({"Const", "Shape", "Size", "Rank"}, name))
    return true;
  if (isElementwise(name) && op->getNumOperands() == 1)
    return true;
  auto isStatic = [](Value value) { return shapeOf(value).isFull() && !holdsObjects(dtypeOf(value)); };
  if (name.empty() || !llvm::all_of(op->getOperands(), isStatic) || !llvm::all_of(op->getResults(), isStatic))
    return false;
  if (isElementwise(name))
    return !isInteger(dtypeOf(op->getResult(0))) ||
           !(name.contains("Div") || name.contains("Mod") || name == "Pow");
  return name == "ZerosLike" || name == "OnesLike" || (failsOnlyByShape(op) && succeedsOnZeros(op));
}

/// Two handles may name one variable, so a write to any of them counts.
bool mayWriteVariables(Operation* loop) {
  auto writes = [](Operation* op) {
    bool touchesHandles = llvm::any_of(
        op->getOperands(), [](Value value) { return dtypeOf(value) == runtime::DType::Resource; });
    bool isArray = tfName(op).starts_with("TensorArray") || tfName(op).starts_with("Stack");
    bool writes = effectOf(op) == Effect::ChangesState && (!kernelFor(op) || (touchesHandles && !isArray));
    return writes ? WalkResult::interrupt() : WalkResult::advance();
  };
  return loop->walk(writes).wasInterrupted();
}

} // namespace

void hoistInvariants(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk([](scf::WhileOp loop) {
    bool readsMove = !mayWriteVariables(loop);
    moveLoopInvariantCode(
        loop.getLoopRegions(), [&](Value value, Region*) { return loop.isDefinedOutsideOfLoop(value); },
        [&](Operation* op, Region*) { return tfName(op) == "ReadVariableOp" ? readsMove : cannotFail(op); },
        [&](Operation* op, Region*) { op->moveBefore(loop); });
  });
}

} // namespace tensorspool
