// A recurrent cell multiplies one row of its input by fixed weights at each step, and reading the weights
// takes longer than the arithmetic. Told where the row came from, the runtime multiplies the next few dozen
// at once.
#include "Casts.h"
#include "TfBuilder.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// With this many rows, one step's product is efficient by itself.
constexpr int64_t kEnoughRows = 16;

/// The tensor and the index, if the value is `tensor[index]`.
std::optional<std::pair<Value, Value>> originOfRow(Value row) {
  if (Operation* read = producer(row, "TensorListGetItem"))
    if (Operation* list = producer(read->getOperand(0), "TensorListFromTensor"))
      return std::pair(list->getOperand(0), read->getOperand(1));
  Operation* slice = producer(row, "StridedSlice");
  Operation* begin = slice ? producer(slice->getOperand(1), "Pack") : nullptr;
  if (begin && begin->getNumOperands() == 1 && intAttribute(slice, "shrink_axis_mask") == 1 &&
      intAttribute(slice, "ellipsis_mask") == 0 && intAttribute(slice, "new_axis_mask") == 0)
    return std::pair(slice->getOperand(0), begin->getOperand(0));
  return std::nullopt;
}

/// Rows that are read in any other order would be multiplied for nothing.
bool countsByOne(Value index, scf::WhileOp loop) {
  auto counter = dyn_cast<BlockArgument>(index);
  if (!counter || counter.getOwner() != loop.getAfterBody())
    return false;
  Operation* next = loop.getYieldOp().getOperand(counter.getArgNumber()).getDefiningOp();
  if (!llvm::is_contained({"Add", "AddV2", "Sub"}, tfName(next)) || next->getOperand(0) != counter)
    return false;
  std::optional<Integers> step = constantIntegers(next->getOperand(1));
  return step == Integers{1} || step == Integers{-1};
}

} // namespace

void multiplyRowsAhead(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk([](Operation* op) {
    auto loop = dyn_cast_if_present<scf::WhileOp>(op->getParentOp());
    if (!loop || tfName(op) != "MatMul" || boolAttribute(op, "transpose_a") || !kernelFor(op))
      return;
    auto origin = originOfRow(op->getOperand(0));
    if (!origin)
      return;
    auto [rows, index] = *origin;
    if (shapeOf(rows).rank() != 3 || shapeOf(rows)[1] >= kEnoughRows || shapeOf(index).rank() != 0 ||
        !countsByOne(index, loop) || !loop.isDefinedOutsideOfLoop(rows) ||
        !loop.isDefinedOutsideOfLoop(op->getOperand(1)))
      return;
    TfBuilder builder(op);
    op->replaceAllUsesWith(createTf(builder, op->getLoc(), "_MatMulOfRow", op->getResultTypes(),
                                    {op->getOperand(0), op->getOperand(1), rows, index}, op->getAttrs()));
  });
}

} // namespace tensorspool
