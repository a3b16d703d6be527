// The gradient of a mean is one number, which TensorFlow repeats and then scales element by element. Scaled
// first, it stays a Fill, which needs no memory.
#include "Rewriting.h"

namespace tensorspool {

using namespace mlir;
using runtime::Shape;

namespace {

/// The one number that the value holds, as a tensor of any rank. Null if it may hold several.
Value onlyNumber(Value value) {
  Operation* op = value.getDefiningOp();
  Value source = is(op, Op::Fill)                    ? op->getOperand(1)
                 : is(op, Op::Tile, Op::BroadcastTo) ? op->getOperand(0)
                                                     : value;
  return elementCount(shapeOf(source)) == 1 ? source : nullptr;
}

struct FormulaOfRepeats : RewritePattern {
  explicit FormulaOfRepeats(MLIRContext* context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  LogicalResult matchAndRewrite(Operation* op, PatternRewriter& rewriter) const override {
    if (!is(op, Family::Elementwise) || !is(op, Trait::Cheap, Op::RealDiv) || !kernelFor(op))
      return failure();
    Value result = op->getResult(0);
    Shape shape = shapeOf(result);
    if (!isFloating(dtypeOf(result)) || elementCount(shape) < 2 ||
        !llvm::all_of(op->getOperands(), [&](Value each) {
          return onlyNumber(each) && (shapeOf(each) == shape || shapeOf(each).rank() == 0);
        }))
      return failure();
    TfBuilder builder = builderAt(op, rewriter);
    auto asScalar = [](Value value) {
      value.setType(cast<TensorType>(value.getType()).clone(ArrayRef<int64_t>()));
      return value;
    };
    auto scalars = llvm::map_to_vector(op->getOperands(), [&](Value each) {
      Value number = onlyNumber(each);
      return shapeOf(number).rank() == 0
                 ? number
                 : asScalar(builder.make(Op::Reshape, dtypeOf(number), {number, builder.integers({})}));
    });
    Operation* once = builder.clone(*op);
    once->setOperands(scalars);
    Value dims = builder.integers(Integers(shape.begin(), shape.end()), runtime::DType::Int64);
    rewriter.replaceOp(op, builder.inPlaceOf(op, Op::Fill, {dims, asScalar(once->getResult(0))},
                                             builder.typeOf("T", dtypeOf(result))));
    return success();
  }
};

} // namespace

void foldRepeats(func::FuncOp function) { rewriteOnce<FormulaOfRepeats>(function); }

} // namespace tensorspool
