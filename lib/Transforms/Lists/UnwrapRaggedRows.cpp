// tf.map_fn wraps each row of a ragged tensor in a variant on its way into the loop, and again on its way
// out. Here a row that comes in is a slice of the flat values, and the rows that go out are a list of plain
// tensors.
#include "Rewriting.h"
#include "tensorspool/Analysis/Arrays.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

Operation* wrapperOf(Value value, unsigned splitCount, bool batched) {
  Operation* op = producer(value, Op::RaggedTensorToVariant);
  return op && op->getNumOperands() == splitCount + 1 && boolAttribute(op, "batched_input") == batched
             ? op
             : nullptr;
}

struct SliceRow : PatternOn<Op::RaggedTensorFromVariant> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* unwrap, PatternRewriter& rewriter) const override {
    if (unwrap->getNumResults() != 1)
      return failure();
    auto read = unwrap->getOperand(0).getDefiningOp<spool::ListGetOp>();
    auto list = read ? read.getList().getDefiningOp<spool::ListUnstackOp>() : nullptr;
    Operation* wrap = list ? wrapperOf(list.getRows(), 1, true) : nullptr;
    if (!wrap)
      return failure();
    Value splits = wrap->getOperand(0), values = wrap->getOperand(1), index = read.getIndex();
    int rank = shapeOf(values).rank();
    if (rank < 1 || shapeOf(splits).rank() != 1 || shapeOf(index).rank() != 0 ||
        dtypeOf(values) != dtypeOf(unwrap->getResult(0)))
      return failure();
    TfBuilder builder = builderAt(unwrap, rewriter);
    DType type = dtypeOf(splits);
    Value begin = builder.at(splits, index),
          end = builder.at(splits, builder.make(Op::AddV2, DType::Int32, {index, builder.integer(1)}));
    // Splits that are out of order must fail, and to Slice a size of -1 means all the rest.
    Value size = builder.select(builder.make(Op::Less, DType::Bool, {end, begin}), builder.integer(-2, type),
                                builder.make(Op::Sub, type, {end, begin}));
    SmallVector<Value> begins(rank, builder.integer(0, type)), sizes(rank, builder.integer(-1, type));
    begins[0] = begin;
    sizes[0] = size;
    rewriter.replaceOp(unwrap, builder.make(Op::Slice, dtypeOf(values),
                                            {values, builder.pack(begins), builder.pack(sizes)},
                                            builder.typeOf("Index", type)));
    return success();
  }
};

struct CountRows : PatternOn<Op::Shape> {
  using PatternOn::PatternOn;
  LogicalResult rewrite(Operation* op, PatternRewriter& rewriter) const override {
    Operation* wrap = wrapperOf(op->getOperand(0), 1, true);
    if (!wrap || shapeOf(wrap->getOperand(0)).rank() != 1)
      return failure();
    TfBuilder builder = builderAt(op, rewriter);
    DType type = dtypeOf(op->getResult(0));
    rewriter.replaceOp(
        op,
        builder.make(Op::Sub, type, {builder.shape(wrap->getOperand(0), type), builder.integer(1, type)}));
    return success();
  }
};

/// Whether nothing but these versions ever flows into one of them.
bool isClosed(const llvm::SetVector<Value>& versions) {
  auto isVersion = [&](Value value) { return versions.contains(value); };
  return llvm::all_of(versions, [&](Value version) {
    auto result = dyn_cast<OpResult>(version);
    return !result || (!isa<scf::IfOp, scf::IndexSwitchOp>(result.getOwner()) &&
                       llvm::all_of(carriedInto(result.getOwner(), result.getResultNumber()), isVersion));
  });
}

struct CollectPlainRows : OpRewritePattern<spool::ListReserveOp> {
  using OpRewritePattern::OpRewritePattern;
  LogicalResult matchAndRewrite(spool::ListReserveOp reserve, PatternRewriter& rewriter) const override {
    llvm::SetVector<Value> versions = versionsOf(reserve.getList());
    SmallVector<spool::ListSetOp> writes;
    SmallVector<spool::ListStackOp> stacks;
    for (Value version : versions)
      for (Operation* user : version.getUsers()) {
        if (auto write = dyn_cast<spool::ListSetOp>(user); write && wrapperOf(write.getItem(), 0, false))
          writes.push_back(write);
        else if (auto stack = dyn_cast<spool::ListStackOp>(user); stack && stack->hasOneUse())
          stacks.push_back(stack);
        else if (!isa<scf::WhileOp, scf::ConditionOp, scf::YieldOp>(user))
          return failure();
      }
    if (stacks.size() != 1 || !isClosed(versions))
      return failure();
    Operation* unwrap = *stacks[0]->getUsers().begin();
    if (!is(unwrap, Op::RaggedTensorFromVariant) || unwrap->getNumResults() != 2 ||
        intAttribute(unwrap, "input_ragged_rank") > 0)
      return failure();
    auto rowOf = [](spool::ListSetOp write) { return write.getItem().getDefiningOp()->getOperand(0); };
    DType dtype = dtypeOf(unwrap->getResult(1));
    if (llvm::any_of(writes, [&](spool::ListSetOp write) { return dtypeOf(rowOf(write)) != dtype; }))
      return failure();

    TfBuilder builder = builderAt(reserve, rewriter);
    Attribute type = builder.typeOf("T", dtype).getValue();
    rewriter.modifyOpInPlace(reserve, [&] {
      reserve.getShapeMutable().set(builder.integer(-1, dtypeOf(reserve.getShape())));
      reserve->setAttr("element_dtype", type);
      forgetItems(reserve.getList());
    });
    for (spool::ListSetOp write : writes)
      rewriter.modifyOpInPlace(write, [&] {
        write.getItemMutable().set(rowOf(write));
        write->setAttr("element_dtype", type);
      });
    // The driver is still to visit `unwrap`, so that must stay.
    rewriter.replaceAllOpUsesWith(
        unwrap, builderAt(unwrap, rewriter).inPlaceOf(unwrap, Op::RaggedFromList, stacks[0].getList()));
    return success();
  }
};

} // namespace

void unwrapRaggedRows(func::FuncOp function) { rewriteOnce<SliceRow, CountRows, CollectPlainRows>(function); }

} // namespace tensorspool
