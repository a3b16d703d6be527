// An array or a stack of TensorFlow 1 is a handle to mutable state. Where every use of the handle is in
// sight, the state becomes a list that passes from op to op, and through the loops and branches that change
// it.
//
// An array also forbids a write to a slot that has been read, and often a second read. Lists do not note
// their reads, so an array is lifted only if all writes come before all reads, and no slot is read twice
// where that would fail. Its other rules are checked as it runs: see `spool.array` in ListOps.td.
//
// What stays a handle: an array with a gradient, or that is split, concatenated or closed; a stack with a
// limit.
#include "Patterns.h"
#include "tensorspool/Analysis/Failures.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

/// Whether one run of the block has the op name no slot twice.
bool namesSlotsOnce(Operation* op, Block* home) {
  SmallVector<scf::WhileOp> loops;
  for (Operation* at = op; at->getBlock() != home; at = at->getParentOp())
    if (auto loop = dyn_cast<scf::WhileOp>(at->getParentOp()))
      loops.push_back(loop);
  Value index = op->getOperand(1);
  if (is(op, Op::TensorArrayReadV3))
    return loops.empty() || (loops.size() == 1 && strideOf(loops[0], index) != 0);
  std::optional<Integers> all = constantIntegers(index);
  return loops.empty() &&
         (producer(index, Op::Range) || (all && shapeOf(index).rank() == 1 &&
                                         std::set<int64_t>(all->begin(), all->end()).size() == all->size()));
}

bool keepsRulesOfReads(Operation* array, ArrayRef<Operation*> reads, ArrayRef<Operation*> writes) {
  Block* home = array->getBlock();
  auto precedes = [&](Operation* first, ArrayRef<Operation*> others) {
    return llvm::all_of(others, [&](Operation* other) {
      return other == first ||
             home->findAncestorOpInBlock(*first)->isBeforeInBlock(home->findAncestorOpInBlock(*other));
    });
  };
  for (Operation* write : writes)
    if (!precedes(write, reads) ||
        (is(write, Op::TensorArrayScatterV3) &&
         !(write->getBlock() == home && precedes(write, writes) && namesSlotsOnce(write, home))))
      return false;
  bool clears = boolAttribute(array, "clear_after_read", true);
  if (reads.size() == 1)
    return !clears || namesSlotsOnce(reads[0], home);
  // A gather tells the array a shape, which later reads would go by.
  return llvm::all_of(reads, [&](Operation* read) { return !clears && is(read, Op::TensorArrayReadV3); });
}

bool canBeLifted(Operation* maker) {
  DType dtype = itemDType(maker);
  SmallVector<Operation*> reads, writes;
  for (OpOperand& use : maker->getResult(0).getUses()) {
    Operation* user = use.getOwner();
    if (use.getOperandNumber() != 0 || is(user, Op::TensorArraySplitV3, Op::TensorArrayConcatV3) ||
        !is(user, Trait::ReadsSlots, Trait::WritesSlots, Op::TensorArraySizeV3) ||
        is(maker, Op::StackV2) != is(user, Op::StackPushV2, Op::StackPopV2))
      return false;
    if (is(user, Op::TensorArraySizeV3))
      continue;
    (is(user, Trait::ReadsSlots) ? reads : writes).push_back(user);
    if (dtypeOf(accessedValue(user)) != dtype)
      return false;
    // A condition hands on its variables as they are.
    for (Operation* at = user; at->getBlock() != maker->getBlock(); at = at->getParentOp())
      if (isa<scf::ConditionOp>(at->getBlock()->back()) && is(user, Trait::WritesSlots, Op::StackPopV2))
        return false;
  }
  if (dtype == DType::Variant || dtype == DType::Resource || dtype == DType::Invalid)
    return false;
  std::optional<Integers> size = constantIntegers(maker->getOperand(0));
  return is(maker, Op::StackV2) ? size == Integers{-1} && shapeOf(maker->getOperand(0)).rank() == 0
                                : keepsRulesOfReads(maker, reads, writes);
}

class ArrayLifter {
public:
  explicit ArrayLifter(Operation* maker)
      : maker_(maker), dtype_(itemDType(maker)), grows_(boolAttribute(maker, "dynamic_size")) {}

  void lift() {
    bool isMadeByScatter = false;
    for (Operation* user : maker_->getResult(0).getUsers()) {
      isMadeByScatter |= is(user, Op::TensorArrayScatterV3) && !grows_;
      for (Operation* at = user; at != maker_->getParentOp(); at = at->getParentOp())
        changes_[at] |= is(user, Trait::WritesSlots, Op::StackPopV2);
    }
    TfBuilder builder(maker_);
    shape_ = shapeOperand(builder, maker_);
    flow_ = createConstant(builder, maker_->getLoc(), runtime::Tensor::zeros(DType::Float32, {}));
    Op kind = is(maker_, Op::StackV2) ? Op::EmptyTensorList : Op::TensorListReserve;
    thread(*maker_->getBlock(),
           isMadeByScatter ? Value() : make(maker_, kind, listType(), {shape_, maker_->getOperand(0)})[0]);
    if (is(maker_, Op::TensorArrayV3))
      maker_->getResult(1).replaceAllUsesWith(flow_);
    maker_->erase();
  }

private:
  Type listType() { return TfBuilder(maker_).anyShape(DType::Variant); }

  static Value shapeOperand(TfBuilder& builder, Operation* op) {
    runtime::Shape shape = shapeAttribute(op, "element_shape");
    return shape.hasRank() ? builder.integers(Integers(shape.begin(), shape.end()), DType::Int64)
                           : builder.integer(-1);
  }

  /// An op on an array always ran, so the errors of what replaces it count.
  ResultRange make(Operation* old, Op kind, TypeRange results, ValueRange operands) {
    TfBuilder builder(old);
    Operation* op = createTf(builder, old->getLoc(), kind, results, operands,
                             {builder.typeOf("element_dtype", dtype_), {kChecked, builder.getUnitAttr()}});
    if (is(maker_, Op::TensorArrayV3))
      op->setAttr(kArrayRules, builder.getUnitAttr());
    if (boolAttribute(maker_, "identical_element_shapes"))
      op->setAttr(kIdenticalShapes, builder.getUnitAttr());
    if (kind == Op::TensorListSetItem)
      op->setAttr("resize_if_index_out_of_bounds", builder.getBoolAttr(grows_));
    return op->getResults();
  }

  /// Gives what takes the place of the op's result, and brings `list` up to date.
  Value rewrite(Operation* op, Value& list) {
    TfBuilder builder(op);
    SmallVector<Value> in(op->getOperands());
    Type type = op->getResult(0).getType();
    switch (traitsOf(op).op) {
    case Op::StackPushV2:
      list = make(op, Op::TensorListPushBack, listType(), {list, in[1]})[0];
      return in[1];
    case Op::StackPopV2:
      list = make(op, Op::TensorListPopBack, {listType(), type}, {list, shape_})[0];
      return list.getDefiningOp()->getResult(1);
    case Op::TensorArrayWriteV3:
      list = make(op, Op::TensorListSetItem, listType(), {list, in[1], in[2]})[0];
      return flow_;
    case Op::TensorArrayScatterV3:
      list = list ? make(op, Op::TensorListScatterIntoExistingList, listType(), {list, in[2], in[1]})[0]
                  : make(op, Op::TensorListScatterV2, listType(),
                         {in[2], in[1], shape_, maker_->getOperand(0)})[0];
      return flow_;
    case Op::TensorArrayReadV3:
      return make(op, Op::TensorListGetItem, type, {list, in[1], shape_})[0];
    case Op::TensorArrayGatherV3:
      return make(op, Op::TensorListGather, type, {list, in[1], shapeOperand(builder, op)})[0];
    default:
      return grows_ ? make(op, Op::TensorListLength, type, list)[0] : maker_->getOperand(0);
    }
  }

  /// Rewrites the uses in a block, given the list as it is at the start. Returns it as it is at the end.
  Value thread(Block& block, Value list) {
    for (Operation& op : llvm::make_early_inc_range(block)) {
      auto found = changes_.find(&op);
      if (found == changes_.end())
        continue;
      bool changes = found->second;
      changes_.erase(found);
      if (op.getNumRegions() == 0) {
        op.getResult(0).replaceAllUsesWith(rewrite(&op, list));
        op.erase();
      } else if (changes) {
        list = carry(&op, list);
      } else {
        for (Region& region : op.getRegions())
          thread(region.front(), list);
      }
    }
    return list;
  }

  Value carry(Operation* op, Value list) {
    auto loop = dyn_cast<scf::WhileOp>(op);
    op = loop ? spool::withVariable(loop, listType()) : spool::withResult(op, listType());
    if (loop)
      op->insertOperands(op->getNumOperands(), list);
    for (Region& region : op->getRegions()) {
      Value last = thread(region.front(), loop ? region.getArguments().back() : list);
      if (auto yield = dyn_cast<scf::YieldOp>(region.front().getTerminator()))
        yield.getResultsMutable().append(last);
    }
    return op->getResults().back();
  }

  Operation* maker_;
  DType dtype_;
  bool grows_;
  Value shape_, flow_;
  /// The ops that use the handle or hold one that does, and whether the list changes there.
  DenseMap<Operation*, bool> changes_;
};

} // namespace

void liftArrays(func::FuncOp function) {
  SmallVector<Operation*> makers = opsIn(function, Op::TensorArrayV3, Op::StackV2);
  if (makers.empty())
    return;
  WithoutCasts plain(function);
  for (Operation* maker : makers)
    if (canBeLifted(maker))
      ArrayLifter(maker).lift();
  // Flows were loop variables, and are constants now.
  simplify(function);
  removeDeadCode(function);
}

} // namespace tensorspool
