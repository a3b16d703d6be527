// A batch of products that share one matrix is a single product with more rows. That reads the matrix once,
// and lets a loop pack it:
//
//     [B,1,d] by [1,V,d]ᵀ       is  [B,1,d] by [V,d]ᵀ     a tied embedding
//     [V,d] by [B,d,1]          is  [B,d,1]ᵀ by [V,d]ᵀ    tf.linalg.matvec
//     [B,H,m,d] by [B,1,d,n]    is  [B,H·m,d] by [B,d,n]  heads of attention that share their keys
#include "Rewriting.h"

#include <mlir/IR/TypeUtilities.h>

namespace tensorspool {

using namespace mlir;
using runtime::Shape;

namespace {

/// Products with a smaller matrix are fused into the code around them.
constexpr int64_t kSmallestShared = 1024;
/// With so many columns, each product of a batch fills its vectors by itself.
constexpr int64_t kEnoughColumns = 16;
constexpr StringLiteral kFlags[] = {"adj_x", "adj_y"};

Shape batchOf(Value matrices) { return shapeOf(matrices).slice(0, shapeOf(matrices).rank() - 2); }

bool isOneMatrix(Value matrices) {
  return llvm::all_of(batchOf(matrices), [](int64_t dim) { return dim == 1; });
}

bool isWorthSharing(Value matrices) {
  int64_t size = elementCount(shapeOf(matrices).from(shapeOf(matrices).rank() - 2));
  return size < 0 || size >= kSmallestShared;
}

bool hasRanks(Operation* product) {
  return kernelFor(product) && !product->hasAttr("Tout") && shapeOf(product->getResult(0)).rank() > 2 &&
         llvm::all_of(product->getOperands(), [](Value factor) { return shapeOf(factor).rank() >= 2; });
}

/// Gives a value that has just been made its partial shape.
Value withShape(Value value, const Shape& shape) {
  value.setType(tf::tensorType(shape, getElementTypeOrSelf(value)));
  return value;
}

Value multiply(TfBuilder& builder, Value a, Value b, bool flipsA, bool flipsB, const Shape& shape) {
  return withShape(
      builder.make(Op::BatchMatMulV2, dtypeOf(a), {a, b},
                   {{kFlags[0], builder.getBoolAttr(flipsA)}, {kFlags[1], builder.getBoolAttr(flipsB)}}),
      shape);
}

Value reshape(TfBuilder& builder, Value input, const Shape& shape) {
  Value dims = builder.integers(Integers(shape.begin(), shape.end()), runtime::DType::Int64);
  return withShape(builder.make(Op::Reshape, dtypeOf(input), {input, dims}), shape);
}

/// Of a batch of one. It is made as far outside the product's loops as it can be, since it cannot fail.
Value onlyMatrix(Value matrices, Operation* product, PatternRewriter& rewriter) {
  int rank = shapeOf(matrices).rank();
  if (rank == 2)
    return matrices;
  if (Operation* pack = producer(matrices, Op::Pack);
      pack && pack->getNumOperands() == 1 && intAttribute(pack, "axis") == 0 &&
      shapeOf(pack->getOperand(0)) == shapeOf(matrices).from(1))
    return onlyMatrix(pack->getOperand(0), product, rewriter);
  Operation* loop = loopInvariantTo(matrices, product);
  TfBuilder builder = builderAt(loop ? loop : product, rewriter);
  NamedAttribute axes("squeeze_dims", builder.getI64ArrayAttr(llvm::to_vector(llvm::seq<int64_t>(rank - 2))));
  return withShape(builder.make(Op::Squeeze, dtypeOf(matrices), matrices, axes),
                   shapeOf(matrices).from(rank - 2));
}

/// A product broadcasts by itself, so a factor need not be repeated along batch axes that the other has.
struct DropRepeats : PatternOn<Op::BatchMatMulV2> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    return success(hasRanks(op) && (drop(op, 1, rewriter) || drop(op, 0, rewriter)));
  }

  static bool drop(Operation* op, int factor, PatternRewriter& rewriter) {
    Value given = op->getOperand(factor);
    Shape shape = shapeOf(given), other = shapeOf(op->getOperand(1 - factor));
    Integers axes = llvm::to_vector<4>(llvm::seq<int64_t>(shape.rank()));
    Operation* transpose = producer(given, Op::Transpose);
    Integers order = transpose ? constantIntegers(transpose->getOperand(1)).value_or(Integers()) : axes;
    Operation* repeat = (transpose ? transpose->getOperand(0) : given).getDefiningOp();
    if (!is(repeat, Op::Tile, Op::BroadcastTo) || !constantOf(repeat->getOperand(1)) || !shape.isFull() ||
        other.rank() != shape.rank() || !std::ranges::is_permutation(order, axes) || !isWorthSharing(given))
      return false;
    Value source = repeat->getOperand(0);
    if (shapeOf(source).rank() != shape.rank())
      return false;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      int64_t dim = shapeOf(source)[order[axis]];
      if (dim != shape[axis] && (dim != 1 || axis >= shape.rank() - 2 || other[axis] != shape[axis]))
        return false;
      shape[axis] = dim;
    }
    if (transpose)
      source = withShape(builderAt(transpose, rewriter)
                             .make(Op::Transpose, dtypeOf(source), {source, transpose->getOperand(1)}),
                         shape);
    rewriter.modifyOpInPlace(op, [&] { op->setOperand(factor, source); });
    return true;
  }
};

struct ShareRightFactor : PatternOn<Op::BatchMatMulV2> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Value a = op->getOperand(0), b = op->getOperand(1);
    if (!hasRanks(op) || shapeOf(b).rank() == 2 || !isOneMatrix(b) || !isWorthSharing(b))
      return failure();
    Value matrix = onlyMatrix(b, op, rewriter);
    TfBuilder builder = builderAt(op, rewriter);
    while (shapeOf(a).rank() < shapeOf(b).rank())
      a = withShape(builder.make(Op::ExpandDims, dtypeOf(a), {a, builder.integer(0)}),
                    Shape{1}.append(shapeOf(a)));
    rewriter.replaceOp(op, multiply(builder, a, matrix, boolAttribute(op, kFlags[0]),
                                    boolAttribute(op, kFlags[1]), shapeOf(op->getResult(0))));
    return success();
  }
};

/// Computes the transpose of the product, whose shared factor is on the right.
struct ShareLeftFactor : PatternOn<Op::BatchMatMulV2> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Value a = op->getOperand(0), b = op->getOperand(1);
    Shape shape = shapeOf(op->getResult(0));
    int rank = shape.rank();
    if (!hasRanks(op) || isComplex(dtypeOf(a)) || !isOneMatrix(a) || !isWorthSharing(a) || isOneMatrix(b) ||
        shapeOf(b).rank() != rank || shape[rank - 1] < 1 || shape[rank - 1] >= kEnoughColumns)
      return failure();
    Value matrix = onlyMatrix(a, op, rewriter);
    TfBuilder builder = builderAt(op, rewriter);
    Shape turned = shape;
    std::swap(turned[rank - 2], turned[rank - 1]);
    Value product =
        multiply(builder, b, matrix, !boolAttribute(op, kFlags[1]), !boolAttribute(op, kFlags[0]), turned);
    Integers order = llvm::to_vector<4>(llvm::seq<int64_t>(rank));
    std::swap(order[rank - 2], order[rank - 1]);
    rewriter.replaceOp(
        op, withShape(builder.make(Op::Transpose, dtypeOf(a), {product, builder.integers(order)}), shape));
    return success();
  }
};

/// Where the right factor is shared along the last batch axis alone, that axis joins the rows.
struct ShareAlongLastAxis : PatternOn<Op::BatchMatMulV2> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Value a = op->getOperand(0), b = op->getOperand(1);
    Shape left = shapeOf(a), right = shapeOf(b), shape = shapeOf(op->getResult(0));
    int last = shape.rank() - 3;
    if (!hasRanks(op) || !left.isFull() || !right.isFull() || !shape.isFull() ||
        left.rank() != shape.rank() || right.rank() != shape.rank() || right[last] != 1 || left[last] < 2 ||
        isOneMatrix(b) || !isWorthSharing(b) || boolAttribute(op, kFlags[0]))
      return failure();
    auto joined = [&](const Shape& dims) {
      return dims.slice(0, last).append(dims[last] * dims[last + 1]).append(dims[last + 2]);
    };
    TfBuilder builder = builderAt(op, rewriter);
    Value rows = reshape(builder, a, joined(left)), matrices = reshape(builder, b, joined(right));
    Value product = multiply(builder, rows, matrices, false, boolAttribute(op, kFlags[1]), joined(shape));
    rewriter.replaceOp(op, reshape(builder, product, shape));
    return success();
  }
};

} // namespace

void foldProducts(func::FuncOp function) {
  rewriteGreedily<DropRepeats, ShareRightFactor, ShareLeftFactor, ShareAlongLastAxis>(function);
}

} // namespace tensorspool
