// A reshape that merges the axes of a broadcast or a transpose has to copy it. Where they are the batch axes
// of a product or a gather, that op takes them as they are.
#include "Rewriting.h"

namespace tensorspool {

using namespace mlir;
using runtime::Shape;

namespace {

Value make(TfBuilder& builder, Op op, Value input, const Integers& argument, const Shape& shape) {
  Value result = builder.make(op, dtypeOf(input), {input, builder.integers(argument, runtime::DType::Int64)});
  result.setType(cast<TensorType>(input.getType()).clone(Integers(shape.begin(), shape.end())));
  return result;
}

Value reshape(TfBuilder& builder, Value input, const Shape& shape) {
  return make(builder, Op::Reshape, input, Integers(shape.begin(), shape.end()), shape);
}

Shape withParts(const Shape& shape, int axis, const Shape& parts) {
  return shape.slice(0, axis).append(parts).append(shape.from(axis + 1));
}

/// For a factor that is repeated along a batch axis, as keys are for the heads of attention that share them.
/// Returns whether the product has been replaced.
bool splitAlong(Operation* product, int factor, PatternRewriter& rewriter) {
  Value given = product->getOperand(factor), result = product->getResult(0);
  int rank = shapeOf(given).rank();
  Integers axes = llvm::to_vector<4>(llvm::seq<int64_t>(rank));
  Operation* transpose = producer(given, Op::Transpose);
  Integers order = transpose ? constantIntegers(transpose->getOperand(1)).value_or(Integers()) : axes;
  Operation* merge = producer(transpose ? transpose->getOperand(0) : given, Op::Reshape);
  if (!merge || !std::ranges::is_permutation(order, axes) ||
      !is(merge->getOperand(0).getDefiningOp(), Op::Tile, Op::BroadcastTo))
    return false;
  Value repeated = merge->getOperand(0);
  Shape apart = shapeOf(repeated), merged = shapeOf(merge->getResult(0));
  if (!apart.isFull() || apart.rank() != rank + 1 || merged.rank() != rank)
    return false;
  for (int place = 0; place < rank - 2; ++place) {
    int64_t axis = order[place];
    Shape parts = apart.slice(axis, axis + 2);
    if (withParts(merged, axis, parts) != apart || parts.size() != merged[axis])
      continue;
    for (int64_t& each : order)
      each += each > axis;
    order.insert(order.begin() + place + 1, axis + 1);
    TfBuilder builder = builderAt(product, rewriter);
    Value other = product->getOperand(1 - factor);
    Operation* split = builder.clone(*product);
    builder.setInsertionPoint(split);
    split->setOperand(factor,
                      make(builder, Op::Transpose, repeated, order, withParts(shapeOf(given), place, parts)));
    split->setOperand(1 - factor, reshape(builder, other, withParts(shapeOf(other), place, parts)));
    Shape dims = withParts(shapeOf(result), place, parts);
    split->getResult(0).setType(cast<TensorType>(result.getType()).clone(Integers(dims.begin(), dims.end())));
    builder.setInsertionPoint(product);
    rewriter.replaceOp(product, reshape(builder, split->getResult(0), shapeOf(result)));
    return true;
  }
  return false;
}

struct SplitProduct : PatternOn<Op::BatchMatMulV2> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* product, PatternRewriter& rewriter) const override {
    Shape a = shapeOf(product->getOperand(0)), b = shapeOf(product->getOperand(1)),
          c = shapeOf(product->getResult(0));
    int batch = c.rank() - 2;
    return success(a.isFull() && b.isFull() && c.isFull() && batch > 0 && c.rank() < runtime::kMaxRank &&
                   a.rank() == c.rank() && b.rank() == c.rank() && a.slice(0, batch) == b.slice(0, batch) &&
                   (splitAlong(product, 1, rewriter) || splitAlong(product, 0, rewriter)));
  }
};

/// `take_along_axis` makes a matrix of each operand, and gathers within the rows.
struct SplitGather : PatternOn<Op::GatherV2> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* gather, PatternRewriter& rewriter) const override {
    Operation *rows = producer(gather->getOperand(0), Op::Reshape),
              *places = producer(gather->getOperand(1), Op::Reshape);
    Value result = gather->getResult(0);
    if (!rows || !places || intAttribute(gather, "batch_dims") != 1 ||
        constantIntegers(gather->getOperand(2)) != Integers{1})
      return failure();
    Shape from = shapeOf(rows->getOperand(0)), to = shapeOf(places->getOperand(0));
    int batch = from.rank() - 1;
    if (!from.isFull() || !to.isFull() || batch < 2 || to.rank() != from.rank() ||
        from.slice(0, batch) != to.slice(0, batch))
      return failure();
    int64_t count = from.slice(0, batch).size();
    if (shapeOf(rows->getResult(0)) != Shape{count, from[batch]} ||
        shapeOf(places->getResult(0)) != Shape{count, to[batch]})
      return failure();
    TfBuilder builder = builderAt(gather, rewriter);
    Value axis = builder.integer(batch, dtypeOf(gather->getOperand(2)));
    Operation* split = builder.clone(*gather);
    split->setOperands({rows->getOperand(0), places->getOperand(0), axis});
    split->setAttr("batch_dims", builder.getI64IntegerAttr(batch));
    Value whole = split->getResult(0);
    whole.setType(cast<TensorType>(result.getType()).clone(Integers(to.begin(), to.end())));
    for (Operation* user : llvm::to_vector(result.getUsers()))
      if (is(user, Op::Reshape) && user->getOperand(0) == result && shapeOf(user->getResult(0)) == to)
        rewriter.replaceAllUsesWith(user->getResult(0), whole);
    rewriter.replaceOp(gather, reshape(builder, whole, {count, to[batch]}));
    return success();
  }
};

} // namespace

void splitMergedBatches(func::FuncOp function) { rewriteGreedily<SplitProduct, SplitGather>(function); }

} // namespace tensorspool
