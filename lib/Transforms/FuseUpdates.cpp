// The gradient of `x[i]` or of `array.read(i)` is a whole tensor or list of zeros with one element set, which
// a loop adds to its running sum. That makes n steps cost n * n. Here the sum's one element is updated
// instead.
#include "Casts.h"
#include "tensorspool/Analysis/Ops.h"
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
  return producer(term, "StridedSliceGrad");
}

class SumBuilder {
public:
  explicit SumBuilder(Operation* sum) : builder_(sum), location_(sum->getLoc()) {}

  Value addAll(ValueRange terms) {
    return make("AddN", dtypeOf(terms[0]), terms,
                {typeOf("T", terms[0]), {"N", builder_.getI64IntegerAttr(terms.size())}});
  }

  Value addToSlice(Value sum, Operation* gradient) {
    SmallVector<Value> operands(gradient->getOperands().drop_back());
    operands[0] = sum;
    Value before = make("StridedSlice", dtypeOf(sum), operands, gradient->getAttrs());
    operands.push_back(addAll({before, gradient->getOperands().back()}));
    return make("TensorStridedSliceUpdate", dtypeOf(sum), operands, gradient->getAttrs());
  }

  Value addToSlot(Value sum, Operation* write) {
    Value index = write->getOperand(1), item = write->getOperand(2);
    // Lists of different lengths must still be refused.
    Value fits = make("Equal", DType::Bool,
                      {make("TensorListLength", DType::Int32, sum, {}),
                       write->getOperand(0).getDefiningOp()->getOperand(1)},
                      {typeOf("T", index), {"incompatible_shape_error", builder_.getBoolAttr(true)}});
    Value nowhere =
        createConstant(builder_, location_, runtime::Tensor::ofIntegers(DType::Int32, {}, Integers{-1}));
    index = make("SelectV2", DType::Int32, {fits, index, nowhere}, typeOf("T", index));
    Value shape = make("Shape", DType::Int32, item, {typeOf("T", item), typeOf("out_type", index)});
    Value before =
        make("TensorListGetItem", dtypeOf(item), {sum, index, shape}, typeOf("element_dtype", item));
    return make("TensorListSetItem", DType::Variant, {sum, index, addAll({before, item})}, write->getAttrs());
  }

private:
  static NamedAttribute typeOf(StringRef name, Value value) {
    return {name, TypeAttr::get(tf::elementType(value.getContext(), dtypeOf(value)))};
  }

  Value make(StringRef name, DType dtype, ValueRange operands, ArrayRef<NamedAttribute> attributes) {
    Type type = UnrankedTensorType::get(tf::elementType(builder_.getContext(), dtype));
    return createTf(builder_, location_, name, type, operands, attributes)->getResult(0);
  }

  OpBuilder builder_;
  Location location_;
};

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
    SumBuilder builder(op);
    Value sum = dense.size() == 1 ? dense[0] : builder.addAll(dense);
    for (Operation* term : sparse)
      sum = tfName(term) == "StridedSliceGrad" ? builder.addToSlice(sum, term) : builder.addToSlot(sum, term);
    op->getResult(0).replaceAllUsesWith(sum);
  });
}

} // namespace tensorspool
