// The gradient of `x[i]`, of a gather or of `array.read(i)` is a whole tensor or list of zeros with one
// element set, which a loop adds to its running sum. That makes n steps cost n * n. Here the sum's one
// element is updated instead.
#include "Casts.h"
#include "TfBuilder.h"
#include "tensorspool/Transforms/Transforms.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

/// The op that makes a term which is zero but for one part.
Operation* sparseTerm(Value term) {
  if (Operation* write = producer(term, "TensorListSetItem"))
    return producer(write->getOperand(0), "TensorListReserve") &&
                   !holdsObjects(dtypeOf(write->getOperand(2))) &&
                   !boolAttribute(write, "resize_if_index_out_of_bounds")
               ? write
               : nullptr;
  for (const char* name : {"UnsortedSegmentSum", "ScatterNd"})
    if (Operation* scatter = producer(term, name)) {
      // A small term costs less than a kernel call does, and halves must not be rounded at each row.
      runtime::Shape shape = shapeOf(term);
      return (!shape.isFull() || shape.size() > 512) && sizeOf(dtypeOf(term)) >= 4 ? scatter : nullptr;
    }
  return producer(term, "StridedSliceGrad");
}

Value addAll(TfBuilder& builder, ValueRange terms) {
  return builder.make("AddN", dtypeOf(terms[0]), terms, {{"N", builder.getI64IntegerAttr(terms.size())}});
}

Value addToSlice(TfBuilder& builder, Value sum, Operation* gradient) {
  SmallVector<Value> operands(gradient->getOperands().drop_back());
  operands[0] = sum;
  Value before = builder.make("StridedSlice", dtypeOf(sum), operands, gradient->getAttrs());
  operands.push_back(addAll(builder, {before, gradient->getOperands().back()}));
  return builder.make("TensorStridedSliceUpdate", dtypeOf(sum), operands, gradient->getAttrs());
}

Value addToSlot(TfBuilder& builder, Value sum, Operation* write) {
  Value length = write->getOperand(0).getDefiningOp()->getOperand(1), item = write->getOperand(2);
  // Lists of different lengths must still be refused.
  Value index = builder.select(builder.equal(builder.make("TensorListLength", DType::Int32, sum), length),
                               write->getOperand(1), builder.integer(-1));
  Value before = builder.make("TensorListGetItem", dtypeOf(item), {sum, index, builder.shape(item)},
                              builder.typeOf("element_dtype", dtypeOf(item)));
  return builder.make("TensorListSetItem", DType::Variant, {sum, index, addAll(builder, {before, item})},
                      write->getAttrs());
}

Value addToRows(TfBuilder& builder, Value sum, Operation* scatter) {
  SmallVector<Value> operands{sum};
  llvm::append_range(operands, scatter->getOperands());
  return builder.make(tfName(scatter) == "ScatterNd" ? "_AddScattered" : "_AddSegments", dtypeOf(sum),
                      operands, scatter->getAttrs());
}

Value addTerm(TfBuilder& builder, Value sum, Operation* term) {
  if (tfName(term) == "StridedSliceGrad")
    return addToSlice(builder, sum, term);
  return tfName(term) == "TensorListSetItem" ? addToSlot(builder, sum, term) : addToRows(builder, sum, term);
}

/// The terms of a sum, and of the sums among them that nothing else uses.
void collectTerms(Operation* sum, SmallVector<Value>& dense, SmallVector<Operation*>& sparse) {
  for (Value term : sum->getOperands()) {
    Operation* inner = producer(term, "AddN");
    if (inner && term.hasOneUse() && llvm::all_of(inner->getOperands(), sparseTerm))
      collectTerms(inner, dense, sparse);
    else if (Operation* op = sparseTerm(term))
      sparse.push_back(op);
    else
      dense.push_back(term);
  }
}

/// A loop adds up the gradients of tensors with AddV2, which acts as AddN does on terms of one shape.
bool isSum(Operation* op) {
  if (tfName(op) != "AddV2")
    return tfName(op) == "AddN";
  auto running = dyn_cast<BlockArgument>(op->getOperand(0));
  runtime::Shape shape = shapeOf(op->getOperand(0));
  return running && shape.hasRank() && shape == shapeOf(op->getOperand(1)) && shape.isFull();
}

} // namespace

void fuseUpdates(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk([](Operation* op) {
    if (!isSum(op) || !op->getParentOfType<scf::WhileOp>())
      return;
    SmallVector<Value> dense;
    SmallVector<Operation*> sparse;
    collectTerms(op, dense, sparse);
    if (dense.empty() || sparse.empty())
      return;
    TfBuilder builder(op);
    Value sum = dense.size() == 1 ? dense[0] : addAll(builder, dense);
    for (Operation* term : sparse)
      sum = addTerm(builder, sum, term);
    op->getResult(0).replaceAllUsesWith(sum);
  });
}

} // namespace tensorspool
