// tf.map_fn wraps each row of a ragged tensor in a variant on its way into the loop, and again on its way
// out. Here a row that comes in is a slice of the flat values, and the rows that go out are a list of plain
// tensors.
#include "Patterns.h"
#include "tensorspool/Analysis/Arrays.h"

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

void sliceRow(Operation* unwrap) {
  Operation* read =
      unwrap->getNumResults() == 1 ? producer(unwrap->getOperand(0), Op::TensorListGetItem) : nullptr;
  Operation* list = read ? producer(read->getOperand(0), Op::TensorListFromTensor) : nullptr;
  Operation* wrap = list ? wrapperOf(list->getOperand(0), 1, true) : nullptr;
  if (!wrap)
    return;
  Value splits = wrap->getOperand(0), values = wrap->getOperand(1), index = read->getOperand(1);
  int rank = shapeOf(values).rank();
  if (rank < 1 || shapeOf(splits).rank() != 1 || shapeOf(index).rank() != 0 ||
      dtypeOf(values) != dtypeOf(unwrap->getResult(0)))
    return;
  TfBuilder builder(unwrap);
  DType type = dtypeOf(splits);
  Value begin = builder.at(splits, index),
        end = builder.at(splits, builder.make(Op::AddV2, DType::Int32, {index, builder.integer(1)}));
  // Splits that are out of order must fail, and to Slice a size of -1 means all the rest.
  Value size = builder.select(builder.make(Op::Less, DType::Bool, {end, begin}), builder.integer(-2, type),
                              builder.make(Op::Sub, type, {end, begin}));
  SmallVector<Value> begins(rank, builder.integer(0, type)), sizes(rank, builder.integer(-1, type));
  begins[0] = begin;
  sizes[0] = size;
  unwrap->getResult(0).replaceAllUsesWith(builder.make(Op::Slice, dtypeOf(values),
                                                       {values, builder.pack(begins), builder.pack(sizes)},
                                                       builder.typeOf("Index", type)));
}

void countRows(Operation* shape) {
  Operation* wrap = wrapperOf(shape->getOperand(0), 1, true);
  if (!wrap || shapeOf(wrap->getOperand(0)).rank() != 1)
    return;
  TfBuilder builder(shape);
  DType type = dtypeOf(shape->getResult(0));
  shape->getResult(0).replaceAllUsesWith(
      builder.make(Op::Sub, type, {builder.shape(wrap->getOperand(0), type), builder.integer(1, type)}));
}

/// Whether nothing but these versions ever flows into one of them.
bool isClosed(const llvm::SetVector<Value>& versions) {
  auto isVersion = [&](Value value) { return versions.contains(value); };
  return llvm::all_of(versions, [&](Value version) {
    auto result = dyn_cast<OpResult>(version);
    return !result || (!isa<scf::IfOp, scf::IndexSwitchOp>(result.getOwner()) &&
                       llvm::all_of(carriedInto(result.getOwner(), result.getResultNumber()), isVersion));
  });
}

void collectPlainRows(Operation* reserve) {
  llvm::SetVector<Value> versions = versionsOf(reserve->getResult(0));
  SmallVector<Operation*> writes, stacks;
  for (Value version : versions)
    for (OpOperand& use : version.getUses()) {
      Operation* user = use.getOwner();
      if (is(user, Op::TensorListSetItem) && use.getOperandNumber() == 0 &&
          wrapperOf(user->getOperand(2), 0, false))
        writes.push_back(user);
      else if (is(user, Op::TensorListStack) && user->hasOneUse())
        stacks.push_back(user);
      else if (!isa<scf::WhileOp, scf::ConditionOp, scf::YieldOp>(user))
        return;
    }
  if (stacks.size() != 1 || !isClosed(versions))
    return;
  Operation* unwrap = *stacks[0]->getUsers().begin();
  if (!is(unwrap, Op::RaggedTensorFromVariant) || unwrap->getNumResults() != 2 ||
      intAttribute(unwrap, "input_ragged_rank") > 0)
    return;
  auto rowOf = [](Operation* write) { return write->getOperand(2).getDefiningOp()->getOperand(0); };
  DType dtype = dtypeOf(unwrap->getResult(1));
  if (llvm::any_of(writes, [&](Operation* write) { return dtypeOf(rowOf(write)) != dtype; }))
    return;

  TfBuilder builder(reserve);
  Attribute type = builder.typeOf("T", dtype).getValue();
  reserve->setOperand(0, builder.integer(-1, dtypeOf(reserve->getOperand(0))));
  reserve->setAttr("element_dtype", type);
  for (Operation* write : writes) {
    write->setOperand(2, rowOf(write));
    write->setAttr("element_dtype", type);
  }
  TfBuilder(unwrap).replace(unwrap, Op::RaggedFromList, stacks[0]->getOperand(0));
}

} // namespace

void unwrapRaggedRows(func::FuncOp function) {
  applyPatterns(function, {{Op::RaggedTensorFromVariant, sliceRow},
                           {Op::Shape, countRows},
                           {Op::TensorListReserve, collectPlainRows}});
}

} // namespace tensorspool
