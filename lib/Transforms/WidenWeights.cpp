// A product of 16-bit floats is a float32 product that is rounded once. Written so, a loop's weights are
// converted and packed once for all its steps.
#include "Patterns.h"
#include "tensorspool/runtime/Gemm.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

/// Larger weights come from main memory at each step, and are best left at half the size.
constexpr int64_t kMostWeights = 1 << 20;
/// As floats, so many stay in the second-level cache.
constexpr int64_t kMostCached = 1 << 18;

/// A few rows are multiplied as fast as the weights arrive, and the kernel widens those as it reads them.
bool waitsForWeights(Operation* op) {
  runtime::Shape rows = shapeOf(op->getOperand(0));
  Operation* loop = loopInvariantTo(op->getOperand(1), op);
  if (!loop || !rows.isFull() || rows.rank() < 2 || boolAttribute(op, "transpose_b") ||
      boolAttribute(op, "adj_y") || rows.slice(0, rows.rank() - 1).size() > runtime::kNarrowRows)
    return false;
  int64_t weights = 0;
  loop->walk([&](Operation* each) {
    if (is(each, Op::MatMul, Op::BatchMatMulV2) && shapeOf(each->getOperand(1)).isFull())
      weights += shapeOf(each->getOperand(1)).size();
  });
  return weights > kMostCached;
}

bool isWorthWidening(Operation* op) {
  // With Tout, the factors and the result each have a dtype of their own.
  if (op->hasAttr("Tout") || waitsForWeights(op))
    return false;
  return llvm::any_of(op->getOperands(), [&](Value factor) {
    return (dtypeOf(factor) == DType::Float16 || dtypeOf(factor) == DType::BFloat16) &&
           loopInvariantTo(factor, op) && shapeOf(factor).isFull() && shapeOf(factor).size() <= kMostWeights;
  });
}

Value convert(TfBuilder& builder, Location location, Value value, DType dtype) {
  Type type = cast<TensorType>(value.getType()).clone(tf::elementType(builder.getContext(), dtype));
  return createTf(builder, location, Op::Cast, type, value,
                  {builder.typeOf("SrcT", dtypeOf(value)),
                   builder.typeOf("DstT", dtype),
                   {"Truncate", builder.getBoolAttr(false)}})
      ->getResult(0);
}

void widen(Operation* op) {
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
}

} // namespace

void widenWeights(func::FuncOp function) {
  applyPatterns(function, {{Op::MatMul, widen}, {Op::BatchMatMulV2, widen}});
}

} // namespace tensorspool
