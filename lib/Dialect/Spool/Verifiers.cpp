// What the types and attributes of a kernel's op must have in common. An unknown shape agrees with any other.
#include "tensorspool/Dialect/Spool/KernelOps.h"
#include "tensorspool/Dialect/TF/RuntimeValues.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace tensorspool::spool {
namespace {

/// Reports only the first rule that an op breaks.
class Check {
public:
  explicit Check(Operation* op) : op_(op) {}
  operator LogicalResult() const { return success(holds_); }

  template <class... Parts>
  Check& that(bool holds, const Parts&... message) {
    if (holds_ && !holds)
      (op_->emitOpError() << ... << message);
    holds_ &= holds;
    return *this;
  }

  Check& hasRank(TensorType type, int rank, StringRef what) {
    return that(!type.hasRank() || type.getRank() == rank, what, " must have rank ", rank, ", but is ", type);
  }
  Check& isInt32(TensorType type, StringRef what) {
    return that(type.getElementType().isSignlessInteger(32), what, " must be of i32, but is ", type);
  }
  Check& sameDType(TensorType a, StringRef first, TensorType b, StringRef second) {
    return that(tf::dtypeOf(a) == tf::dtypeOf(b), first, " ", a, " and ", second, " ", b,
                " must have one dtype");
  }

  /// The op gives a list, which holds these items among others. They may be null.
  Check& makes(TensorType list, TensorType items = {}) {
    hasRank(list, 0, "the list that it gives");
    TensorType held = tf::heldType(list);
    return that(
        !held || !items ||
            (tf::dtypeOf(held) == tf::dtypeOf(items) && succeeded(verifyCompatibleShape(held, items))),
        "gives a list of ", held, ", which cannot hold ", items);
  }
  /// The op gives a new version of a list, which still holds what the old one does.
  Check& updates(TensorType list, TensorType next) { return makes(next, tf::heldType(list)); }

  /// The op reads such items from the list, or writes them to it.
  Check& accesses(TensorType list, TensorType items) {
    if (auto declared = op_->getAttrOfType<TypeAttr>("element_dtype"))
      return that(tf::dtypeOf(declared.getValue()) == tf::dtypeOf(items), "has the element_dtype ",
                  declared.getValue(), ", but items of ", items);
    TensorType held = tf::heldType(list);
    return that(!held || tf::dtypeOf(held) == tf::dtypeOf(items), "has items of ", items, ", but a list of ",
                held);
  }
  Check& writes(TensorType list, TensorType items, TensorType next) {
    return accesses(list, items).makes(next, items).updates(list, next);
  }
  Check& givesRows(TensorType list, TensorType rows) {
    return accesses(list, rows)
        .that(!rows.hasRank() || rows.getRank() > 0, "gives rows, but ", rows, " has none");
  }
  /// The op gives its first operand, with a term added.
  Check& adds(TensorType sum, TensorType term, TensorType next) {
    return sameDType(sum, "the sum", term, "the term")
        .sameDType(sum, "the sum", next, "the result")
        .that(succeeded(verifyCompatibleShape(sum, next)), "gives ", next, " for a sum of ", sum);
  }

private:
  Operation* op_;
  bool holds_ = true;
};

/// A scalar has no rows, on which the op fails when it runs.
TensorType rowOf(TensorType rows) {
  if (!rows.hasRank() || rows.getRank() == 0)
    return UnrankedTensorType::get(rows.getElementType());
  return rows.clone(rows.getShape().drop_front());
}

} // namespace

LogicalResult ListEmptyOp::verify() {
  return Check(*this).isInt32(getLimit().getType(), "the limit").makes(getList().getType());
}

LogicalResult ListReserveOp::verify() {
  return Check(*this).isInt32(getLength().getType(), "the length").makes(getList().getType());
}

LogicalResult ListUnstackOp::verify() {
  TensorType list = getList().getType(), items = rowOf(getRows().getType());
  return Check(*this).accesses(list, items).makes(list, items);
}

LogicalResult ListScatterOp::verify() {
  TensorType list = getList().getType(), items = rowOf(getRows().getType());
  return Check(*this)
      .isInt32(getIndices().getType(), "the indices")
      .isInt32(getLength().getType(), "the length")
      .accesses(list, items)
      .makes(list, items);
}

LogicalResult ListScatterIntoOp::verify() {
  return Check(*this)
      .isInt32(getIndices().getType(), "the indices")
      .writes(getList().getType(), rowOf(getRows().getType()), getNext().getType());
}

LogicalResult ListSetOp::verify() {
  return Check(*this)
      .isInt32(getIndex().getType(), "the index")
      .writes(getList().getType(), getItem().getType(), getNext().getType());
}

LogicalResult ListGetOp::verify() {
  return Check(*this)
      .isInt32(getIndex().getType(), "the index")
      .accesses(getList().getType(), getItem().getType());
}

LogicalResult ListPushOp::verify() {
  return Check(*this).writes(getList().getType(), getItem().getType(), getNext().getType());
}

LogicalResult ListPopOp::verify() {
  return Check(*this)
      .accesses(getList().getType(), getItem().getType())
      .updates(getList().getType(), getNext().getType());
}

LogicalResult ListAppendRowsOp::verify() {
  return Check(*this).writes(getList().getType(), rowOf(getRows().getType()), getNext().getType());
}

LogicalResult ListAddToSlotsOp::verify() {
  return Check(*this)
      .isInt32(getIndices().getType(), "the indices")
      .writes(getSum().getType(), rowOf(getRows().getType()), getNext().getType());
}

LogicalResult ListResizeOp::verify() {
  return Check(*this)
      .isInt32(getLength().getType(), "the length")
      .updates(getList().getType(), getNext().getType());
}

LogicalResult ListLengthOp::verify() {
  return Check(*this)
      .isInt32(getLength().getType(), "the length")
      .hasRank(getLength().getType(), 0, "the length");
}

LogicalResult ListElementShapeOp::verify() {
  TensorType shape = getShape().getType();
  return Check(*this).that(!shape.hasRank() || shape.getRank() <= 1, "gives a vector or the scalar -1, not ",
                           shape);
}

LogicalResult ListStackOp::verify() {
  TensorType rows = getRows().getType();
  int64_t expected = getNumElements() ? getNumElements()->getSExtValue() : -1;
  int64_t given = rows.hasRank() && rows.getRank() > 0 ? rows.getDimSize(0) : -1;
  return Check(*this)
      .givesRows(getList().getType(), rows)
      .that(expected < 0 || given < 0 || expected == given, "has num_elements = ", expected, ", but gives ",
            rows);
}

LogicalResult ListGatherOp::verify() {
  return Check(*this)
      .isInt32(getIndices().getType(), "the indices")
      .givesRows(getList().getType(), getRows().getType());
}

LogicalResult AddScatteredOp::verify() {
  return Check(*this).adds(getSum().getType(), getUpdates().getType(), getNext().getType());
}

LogicalResult AddSegmentsOp::verify() {
  auto given = (*this)->getAttrOfType<StringAttr>("steps");
  StringRef steps = given ? given.getValue() : "";
  return Check(*this)
      .adds(getSum().getType(), getRows().getType(), getNext().getType())
      .that(steps.size() == getLayouts().size() && steps.ltrim("tr").empty(),
            "needs a 't' or an 'r' for each of its ", getLayouts().size(), " layouts, but has the steps '",
            steps, "'");
}

LogicalResult AddPaddedOp::verify() {
  return Check(*this).adds(getSum().getType(), getBlock().getType(), getNext().getType());
}

LogicalResult AddZerosOp::verify() {
  return Check(*this).adds(getSum().getType(), getSum().getType(), getNext().getType());
}

LogicalResult MatMulOfRowOp::verify() {
  TensorType row = getRow().getType();
  return Check(*this)
      .sameDType(row, "the row", getWeights().getType(), "the weights")
      .sameDType(row, "the row", getProduct().getType(), "the product")
      .hasRank(getRows().getType(), 3, "the rows")
      .hasRank(getIndex().getType(), 0, "the index");
}

LogicalResult RaggedFromListOp::verify() {
  return Check(*this)
      .hasRank(getSplits().getType(), 1, "the splits")
      .accesses(getList().getType(), getValues().getType());
}

LogicalResult CheckpointedLoopOp::verify() {
  size_t count = getVariables().size();
  Check check(*this);
  check.that(getRoles().size() == count, "has ", getRoles().size(), " roles for ", count, " variables")
      .that(getVariablesAndCaptures().size() >= count, "takes fewer operands than its ", count, " variables");
  for (auto [first, last] : llvm::zip(getVariablesAndCaptures(), getVariables()))
    check.sameDType(cast<TensorType>(first.getType()), "a variable's start", cast<TensorType>(last.getType()),
                    "its end");
  return check;
}

LogicalResult TapesFitOp::verify() { return Check(*this).hasRank(getFit().getType(), 0, "the result"); }

LogicalResult ModelTableOp::verify() {
  return Check(*this).that(getIndexAttr().getInt() >= 0, "has the negative index ", getIndexAttr().getInt());
}

LogicalResult TableFindOp::verify() {
  return Check(*this).sameDType(getOtherwise().getType(), "the default", getValues().getType(), "the values");
}

LogicalResult TableSizeOp::verify() { return Check(*this).hasRank(getSize().getType(), 0, "the size"); }

LogicalResult XlaJoinOp::verify() {
  return Check(*this).that(getValuesAndState().size() == getValues().size() + 1, "must give its ",
                           getValues().size(), " values and the state, but has ", getValuesAndState().size(),
                           " results");
}

LogicalResult XlaTripsOp::verify() {
  auto isZero = [](const APInt& stride) { return stride.isZero(); };
  return Check(*this)
      .that(getStartsAndLimits().size() == 2 * getStrides().size(),
            "needs a start and a limit for each of its ", getStrides().size(), " strides")
      .that(llvm::none_of(getStrides().getAsValueRange<IntegerAttr>(), isZero), "has a stride of 0");
}

LogicalResult XlaAssumeOp::verify() {
  return Check(*this)
      .isInt32(getCounter().getType(), "the counter")
      .isInt32(getLimit().getType(), "the limit");
}

LogicalResult XlaSumToShapeOp::verify() {
  return Check(*this).sameDType(getGradient().getType(), "the gradient", getSum().getType(), "the sum");
}

} // namespace tensorspool::spool
