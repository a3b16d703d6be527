// A product of 16-bit floats is a float32 product that is rounded once. Written so, a loop's weights are
// converted and packed once for all its steps.
#include "Casts.h"
#include "TfBuilder.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

/// Larger weights come from main memory at each step, and are best left at half the size.
constexpr int64_t kMostWeights = 1 << 20;

bool isWorthWidening(Operation* op) {
  auto loop = op->getParentOfType<scf::WhileOp>();
  if (!loop || !llvm::is_contained({"MatMul", "BatchMatMulV2"}, tfName(op)))
    return false;
  return llvm::any_of(op->getOperands(), [&](Value factor) {
    return (dtypeOf(factor) == DType::Float16 || dtypeOf(factor) == DType::BFloat16) &&
           loop.isDefinedOutsideOfLoop(factor) && shapeOf(factor).isFull() &&
           shapeOf(factor).size() <= kMostWeights;
  });
}

Value convert(TfBuilder& builder, Location location, Value value, DType dtype) {
  Type type = cast<TensorType>(value.getType()).clone(tf::elementType(builder.getContext(), dtype));
  return createTf(builder, location, "Cast", type, value,
                  {builder.typeOf("SrcT", dtypeOf(value)),
                   builder.typeOf("DstT", dtype),
                   {"Truncate", builder.getBoolAttr(false)}})
      ->getResult(0);
}

} // namespace

void widenWeights(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk([](Operation* op) {
    if (!isWorthWidening(op))
      return;
    TfBuilder builder(op);
    Value result = op->getResult(0);
    DType dtype = dtypeOf(result);
    for (OpOperand& factor : op->getOpOperands())
      factor.set(convert(builder, op->getLoc(), factor.get(), DType::Float32));
    op->setAttr("T", builder.typeOf("T", DType::Float32).getValue());
    result.setType(cast<TensorType>(result.getType()).clone(builder.getF32Type()));
    builder.setInsertionPointAfter(op);
    Value rounded = convert(builder, op->getLoc(), result, dtype);
    result.replaceAllUsesExcept(rounded, rounded.getDefiningOp());
  });
}

} // namespace tensorspool
