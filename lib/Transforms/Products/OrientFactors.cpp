// A small product is quickest when its vectors run along the rows of b, or down the columns of a if b is one
// column. A factor that lies the other way and stays the same during a loop is transposed once, before it.
#include "Rewriting.h"

#include <mlir/IR/TypeUtilities.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// The runtime packs larger factors by itself.
constexpr int64_t kLargestFactor = 8192;
constexpr StringLiteral kFlags[] = {"transpose_a", "transpose_b"};

bool isSmallMatrix(Value value) {
  runtime::Shape shape = shapeOf(value);
  return shape.rank() == 2 && shape.isFull() && static_cast<double>(shape[0]) * shape[1] <= kLargestFactor;
}

bool isSmallProduct(Operation* product) {
  return kernelFor(product) && llvm::all_of(product->getOperands(), isSmallMatrix) &&
         shapeOf(product->getResult(0)).rank() == 2;
}

LogicalResult replaceByTranspose(PatternRewriter& rewriter, Operation* product, int factor,
                                 Value transposed) {
  rewriter.modifyOpInPlace(product, [&] {
    product->setOperand(factor, transposed);
    product->setAttr(kFlags[factor], rewriter.getBoolAttr(!boolAttribute(product, kFlags[factor])));
  });
  return success();
}

struct TransposeToFlag : PatternOn<Op::MatMul> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* product, PatternRewriter& rewriter) const override {
    for (int factor : {0, 1})
      if (Operation* transpose = producer(product->getOperand(factor), Op::Transpose);
          transpose && constantIntegers(transpose->getOperand(1)) == Integers{1, 0} &&
          isSmallMatrix(transpose->getOperand(0)) && isSmallProduct(product))
        return replaceByTranspose(rewriter, product, factor, transpose->getOperand(0));
    return failure();
  }
};

struct TransposeBeforeLoop : PatternOn<Op::MatMul> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* product, PatternRewriter& rewriter) const override {
    if (!isSmallProduct(product))
      return failure();
    runtime::Shape result = shapeOf(product->getResult(0));
    int factor = result[1] == 1 ? 0 : 1;
    Value matrix = product->getOperand(factor);
    Operation* outermost = loopInvariantTo(matrix, product);
    if (!outermost || result[factor] == 1 || boolAttribute(product, kFlags[factor]) == (factor == 0))
      return failure();
    TfBuilder builder = builderAt(outermost, rewriter);
    Value transposed = builder.make(Op::Transpose, dtypeOf(matrix), {matrix, builder.integers({1, 0})});
    transposed.setType(
        RankedTensorType::get({shapeOf(matrix)[1], shapeOf(matrix)[0]}, getElementTypeOrSelf(matrix)));
    return replaceByTranspose(rewriter, product, factor, transposed);
  }
};

} // namespace

void orientFactors(func::FuncOp function) {
  // Together, each would undo the other.
  rewriteGreedily<TransposeToFlag>(function);
  rewriteGreedily<TransposeBeforeLoop>(function);
}

} // namespace tensorspool
