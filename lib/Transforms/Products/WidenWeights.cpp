// A product of 16-bit floats is a float32 product that is rounded once. Written so, a loop's weights are
// converted and packed once for all its steps.
#include "Rewriting.h"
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

/// The kernel has the CPU's dot products of bfloat16 for these, and its copy of the weights hardly counts.
bool isTallBFloat16(Operation* op) {
  constexpr int64_t kFewestRows = 128, kFewestColumns = 64;
  runtime::Shape result = shapeOf(op->getResult(0)), weights = shapeOf(op->getOperand(1));
  return dtypeOf(op->getResult(0)) == DType::BFloat16 && weights.rank() == 2 && result.rank() >= 2 &&
         std::min(weights[0], weights[1]) >= kFewestColumns &&
         elementCount(result.slice(0, result.rank() - 1)) >= kFewestRows;
}

bool isWorthWidening(Operation* op) {
  // With Tout, the factors and the result each have a dtype of their own.
  if (op->hasAttr("Tout") || waitsForWeights(op) || isTallBFloat16(op))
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

struct WidenProduct : PatternOn<Op::MatMul, Op::BatchMatMulV2> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    if (!isWorthWidening(op))
      return failure();
    TfBuilder builder = builderAt(op, rewriter);
    auto factors = llvm::map_to_vector(op->getOperands(), [&](Value factor) {
      return convert(builder, op->getLoc(), factor, DType::Float32);
    });
    NamedAttrList attributes = op->getAttrs();
    attributes.set("T", builder.typeOf("T", DType::Float32).getValue());
    Type type = cast<TensorType>(op->getResult(0).getType()).clone(builder.getF32Type());
    Value wide = createTf(builder, op->getLoc(), traitsOf(op).op, type, factors, attributes)->getResult(0);
    rewriter.replaceOp(op, convert(builder, op->getLoc(), wide, dtypeOf(op->getResult(0))));
    return success();
  }
};

} // namespace

void widenWeights(func::FuncOp function) { rewriteGreedily<WidenProduct>(function); }

} // namespace tensorspool
