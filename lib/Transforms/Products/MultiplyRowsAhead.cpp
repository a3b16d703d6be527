// A recurrent cell multiplies one row of its input by fixed weights at each step, and reading the weights
// takes longer than the arithmetic. Told where the row came from, the runtime multiplies the next few dozen
// at once.
#include "Rewriting.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// With this many rows, one step's product is efficient by itself.
constexpr int64_t kEnoughRows = 16;

/// The tensor and the index, if the value is `tensor[index]`.
std::optional<std::pair<Value, Value>> originOfRow(Value row) {
  if (auto read = row.getDefiningOp<spool::ListGetOp>())
    if (auto list = read.getList().getDefiningOp<spool::ListUnstackOp>())
      return std::pair<Value, Value>(list.getRows(), read.getIndex());
  Operation* slice = producer(row, Op::StridedSlice);
  Operation* begin = slice ? producer(slice->getOperand(1), Op::Pack) : nullptr;
  if (begin && begin->getNumOperands() == 1 && intAttribute(slice, "shrink_axis_mask") == 1 &&
      intAttribute(slice, "ellipsis_mask") == 0 && intAttribute(slice, "new_axis_mask") == 0)
    return std::pair(slice->getOperand(0), begin->getOperand(0));
  return std::nullopt;
}

struct MultiplyAhead : PatternOn<Op::MatMul> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    auto loop = dyn_cast<scf::WhileOp>(op->getParentOp());
    if (!loop || boolAttribute(op, "transpose_a") || !kernelFor(op))
      return failure();
    Value row = op->getOperand(0), weights = op->getOperand(1);
    auto origin = originOfRow(row);
    if (!origin)
      return failure();
    auto [rows, index] = *origin;
    // Rows that are read in any other order would be multiplied for nothing.
    if (shapeOf(rows).rank() != 3 || shapeOf(rows)[1] >= kEnoughRows || shapeOf(index).rank() != 0 ||
        std::abs(strideOf(loop, index)) != 1 || !loop.isDefinedOutsideOfLoop(rows) ||
        !loop.isDefinedOutsideOfLoop(weights))
      return failure();
    rewriter.replaceOp(
        op,
        builderAt(op, rewriter).inPlaceOf(op, Op::MatMulOfRow, {row, weights, rows, index}, op->getAttrs()));
    return success();
  }
};

} // namespace

void multiplyRowsAhead(func::FuncOp function) { rewriteOnce<MultiplyAhead>(function); }

} // namespace tensorspool
