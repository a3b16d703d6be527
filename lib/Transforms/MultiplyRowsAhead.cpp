// A recurrent cell multiplies one row of its input by fixed weights at each step, and reading the weights
// takes longer than the arithmetic. Told where the row came from, the runtime multiplies the next few dozen
// at once.
#include "Patterns.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// With this many rows, one step's product is efficient by itself.
constexpr int64_t kEnoughRows = 16;

/// The tensor and the index, if the value is `tensor[index]`.
std::optional<std::pair<Value, Value>> originOfRow(Value row) {
  if (Operation* read = producer(row, Op::TensorListGetItem))
    if (Operation* list = producer(read->getOperand(0), Op::TensorListFromTensor))
      return std::pair(list->getOperand(0), read->getOperand(1));
  Operation* slice = producer(row, Op::StridedSlice);
  Operation* begin = slice ? producer(slice->getOperand(1), Op::Pack) : nullptr;
  if (begin && begin->getNumOperands() == 1 && intAttribute(slice, "shrink_axis_mask") == 1 &&
      intAttribute(slice, "ellipsis_mask") == 0 && intAttribute(slice, "new_axis_mask") == 0)
    return std::pair(slice->getOperand(0), begin->getOperand(0));
  return std::nullopt;
}

void rewrite(Operation* op) {
  auto loop = dyn_cast<scf::WhileOp>(op->getParentOp());
  auto origin = originOfRow(op->getOperand(0));
  if (!loop || !origin || boolAttribute(op, "transpose_a") || !kernelFor(op))
    return;
  auto [rows, index] = *origin;
  // Rows that are read in any other order would be multiplied for nothing.
  if (shapeOf(rows).rank() == 3 && shapeOf(rows)[1] < kEnoughRows && shapeOf(index).rank() == 0 &&
      std::abs(strideOf(loop, index)) == 1 && loop.isDefinedOutsideOfLoop(rows) &&
      loop.isDefinedOutsideOfLoop(op->getOperand(1)))
    TfBuilder(op).replace(op, Op::MatMulOfRow, {op->getOperand(0), op->getOperand(1), rows, index},
                          op->getAttrs());
}

} // namespace

void multiplyRowsAhead(func::FuncOp function) { applyPatterns(function, {{Op::MatMul, rewrite}}); }

} // namespace tensorspool
