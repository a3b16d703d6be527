#include "tensorspool/Analysis/Span.h"

#include "tensorspool/Analysis/Facts.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

bool isList(Value value) { return isa<TensorType>(value.getType()) && dtypeOf(value) == DType::Variant; }
bool makesList(Operation* op) {
  return is(op, Op::TensorListReserve, Op::EmptyTensorList, Op::TensorListFromTensor, Op::ZerosLike);
}
bool changesList(Operation* op) {
  return is(op, Op::TensorListSetItem, Op::TensorListPushBack, Op::TensorListPopBack, Op::TensorListResize);
}
bool readsList(Operation* op) {
  return is(op, Op::TensorListGetItem, Op::TensorListLength, Op::TensorListStack, Op::TensorListGather,
            Op::ZerosLike);
}

/// Through updates, loops and branches, in both directions. Fills in the family's creator and ops.
llvm::SetVector<Value> allVersions(Value list, Operation* user, ListFamily& family) {
  llvm::SetVector<Value> versions(llvm::from_range, ArrayRef(list));
  for (size_t next = 0; next < versions.size(); ++next) {
    Value version = versions[next];
    auto argument = dyn_cast<BlockArgument>(version);
    Operation* source = argument ? argument.getOwner()->getParentOp() : version.getDefiningOp();
    unsigned index = argument ? argument.getArgNumber() : cast<OpResult>(version).getResultNumber();
    if (isa<scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(source))
      versions.insert_range(carriedInto(source, index));
    else if (changesList(source) && index == 0)
      versions.insert(source->getOperand(0));
    else if (makesList(source) && !family.creator)
      family.ops.insert(family.creator = source);
    else
      throw Obstacle{user, "uses a TensorArray that was made or written to outside it"};

    for (OpOperand& use : version.getUses()) {
      Operation* op = use.getOwner();
      if (isa<scf::ConditionOp, scf::WhileOp, scf::YieldOp>(op)) {
        versions.insert_range(carriedTo(use));
        continue;
      }
      if (use.getOperandNumber() != 0 || !(changesList(op) || readsList(op)) || op->hasAttr(kArrayRules))
        throw Obstacle{tfName(op).empty() ? user : op, "needs the whole batch's TensorArray at once. If you "
                                                       "return the array, return its stack() instead"};
      family.ops.insert(op);
      if (changesList(op))
        versions.insert(op->getResult(0));
    }
  }
  return versions;
}

/// Whether `earlier` has finished when `later` starts.
bool comesBefore(Operation* earlier, Operation* later) {
  for (; earlier; earlier = earlier->getParentOp())
    if (Operation* sibling =
            earlier->getBlock() ? earlier->getBlock()->findAncestorOpInBlock(*later) : nullptr)
      return earlier->isBeforeInBlock(sibling);
  return false;
}

/// Nothing may need a version once it has been passed on, not even as the tensor that it was stacked into.
void requireOneOwner(Value version) {
  auto uses = llvm::make_filter_range(version.getUses(),
                                      [](OpOperand& use) { return !isa<scf::ConditionOp>(use.getOwner()); });
  for (OpOperand& taking : uses) {
    Operation* taker = taking.getOwner();
    if (readsList(taker))
      continue;
    bool isOnly = llvm::all_of(uses, [&](OpOperand& other) {
      Operation* op = other.getOwner();
      return &other == &taking || insideMutuallyExclusiveRegions(op, taker) ||
             (readsList(op) && !is(op, Op::TensorListStack) && comesBefore(op, taker));
    });
    for (Operation* around = taker; around->getBlock() != version.getParentBlock();
         around = around->getParentOp())
      isOnly &= !isa<scf::WhileOp>(around->getParentOp());
    if (!isOnly)
      throw Obstacle{taker, "changes an array whose old version is still needed"};
  }
}

void describe(ListFamily& family, ArrayRef<Value> versions) {
  for (Value version : versions)
    if (TensorType item = elementsOf(version))
      family.item = !family.item ? item
                                 : tf::tensorType(commonShape(tf::shapeOf(item), tf::shapeOf(family.item)),
                                                  item.getElementType());
  DType dtype = family.item ? tf::dtypeOf(family.item) : DType::Invalid;
  if (dtype == DType::Invalid || holdsObjects(dtype) || !family.item.hasRank())
    throw Obstacle{family.creator, "makes a TensorArray whose elements are not numbers of one known shape"};
  family.isTape = is(family.creator, Op::EmptyTensorList);
  for (Operation* op : family.ops) {
    bool suitsTape = is(op, Op::EmptyTensorList, Op::TensorListPushBack, Op::TensorListPopBack);
    Value item = is(op, Trait::Stores) ? op->getOperands().back() : nullptr;
    if ((suitsTape != family.isTape && !is(op, Op::TensorListLength)) || (item && dtypeOf(item) != dtype) ||
        (itemDType(op) != DType::Invalid && itemDType(op) != dtype))
      throw Obstacle{op, "needs the whole batch's TensorArray at once"};
    if (item)
      family.writes.push_back(op);
    family.isResized |= is(op, Op::TensorListResize);
    family.grows |= family.isResized || boolAttribute(op, "resize_if_index_out_of_bounds");
  }
  for (Operation* op : family.ops)
    if (is(op, Op::TensorListGather) && !family.isView())
      throw Obstacle{op, "needs the whole batch's TensorArray at once"};
  if (!family.writes.empty() || family.isTape || family.isResized)
    llvm::for_each(versions, requireOneOwner);
}

bool usesAny(Operation* root, const DenseSet<Operation*>& sources) {
  return anyOp(*root, [&](Operation* op) {
    return llvm::any_of(op->getOperands(),
                        [&](Value operand) { return sources.contains(operand.getDefiningOp()); });
  });
}

} // namespace

Span::Span(scf::WhileOp loop, bool takesSiblings, function_ref<bool(Operation*)> follows)
    : block_(loop->getBlock()) {
  add(loop);
  for (size_t known = 0; std::exchange(known, members_.size()) != members_.size();) {
    for (Operation* member : llvm::to_vector(members_))
      member->walk([&](Operation* op) {
        for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
          if (isList(value))
            addFamilyOf(value, op);
      });
    addOpsBetween();
    if (takesSiblings)
      addSiblings();
  }
  if (follows) {
    addTail(follows);
    addOpsBetween();
  }
}

void Span::addSiblings() {
  llvm::SetVector<Operation*> sources = members_;
  for (size_t next = 0; next < sources.size(); ++next)
    sources[next]->walk([&](Operation* op) {
      for (Value operand : op->getOperands())
        if (Operation* source = operand.getDefiningOp(); source && source->getBlock() == block_)
          sources.insert(source);
    });
  auto isForLaterLoop = [&](Value result) {
    return isList(result) && llvm::any_of(result.getUsers(), [&](Operation* user) {
             return isa<scf::WhileOp>(user) && !sources.contains(user);
           });
  };
  for (Operation* source : sources)
    if (isa<scf::WhileOp>(source) && llvm::any_of(source->getResults(), isForLaterLoop))
      add(source);
}

void Span::addTail(function_ref<bool(Operation*)> follows) {
  DenseSet<Operation*> open(ops.begin(), ops.end()), closed(followers.begin(), followers.end());
  for (Operation* op = ops.back()->getNextNode();
       op && op->getNumRegions() == 0 && effectOf(op) == Effect::None; op = op->getNextNode()) {
    bool joins = usesAny(op, open) && !usesAny(op, closed) && follows(op);
    if (joins)
      add(op);
    if (usesAny(op, open) || usesAny(op, closed))
      (joins && !is(op, Family::Reduction) ? open : closed).insert(op);
  }
}

void Span::add(Operation* op) {
  Operation* member = block_->findAncestorOpInBlock(*op);
  if (!member)
    throw Obstacle{op, "uses one of the loop's TensorArrays outside the enclosing loop or branch"};
  if (!members_.insert(member))
    return;
  member->walk([](Operation* each) {
    if (effectOf(each) != Effect::None && !is(each, Op::Assert, Op::CheckNumerics))
      throw Obstacle{each, "is stateful, so it must run once for the whole batch"};
    if (runsOnHost(each) || is(each, Family::Control) || isa<spool::ParallelOp>(each))
      throw Obstacle{each, "cannot run inside a parallel region"};
  });
}

void Span::addFamilyOf(Value list, Operation* user) {
  if (!families_.contains(list)) {
    ListFamily& family = lists_.emplace_back();
    llvm::SetVector<Value> versions = allVersions(list, user, family);
    describe(family, versions.getArrayRef());
    for (Value version : versions)
      families_[version] = &family;
    if (family.isView() && versions.size() > 1)
      throw Obstacle{user, "needs the whole batch's TensorArray at once"};
    for (Value version : versions)
      if (Operation* source = version.getDefiningOp(); source && !family.isView())
        add(source);
  }
  // A view that is made before the span can serve other ops too.
  const ListFamily& family = *families_.at(list);
  if (!family.isView() || contains(family.creator))
    for (Operation* op : family.ops)
      add(op);
}

void Span::addOpsBetween() {
  ops = llvm::to_vector(members_);
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  DenseSet<Operation*> waiting(ops.begin(), ops.end());
  followers.clear();
  bool loopHasRun = false, effectWaits = false, drawWaits = false;
  for (Operation* op = ops.front(); op != ops.back(); op = op->getNextNode()) {
    auto has = [&](Effect effect) {
      return anyOp(*op, [&](Operation* each) { return effectOf(each) == effect; });
    };
    if (members_.contains(op)) {
      loopHasRun |= op->getNumRegions() > 0;
      continue;
    }
    // An effect stays after a loop that may fail, and after other effects.
    bool changes = has(Effect::ChangesState), reads = has(Effect::ReadsState);
    bool followsEffect = effectWaits || (drawWaits && !isBlindToDraws(op));
    if (usesAny(op, waiting) || (changes && loopHasRun) || ((changes || reads) && followsEffect)) {
      (is(op, Family::Random) ? drawWaits : effectWaits) |= changes || reads;
      waiting.insert(op);
      followers.push_back(op);
    }
  }
  for (Operation* op : llvm::reverse(followers))
    if (llvm::any_of(op->getUsers(), [&](Operation* user) { return contains(user); }))
      add(op);
}

bool Span::contains(Operation* op) const { return members_.contains(block_->findAncestorOpInBlock(*op)); }

bool Span::runs(Operation* op) const {
  if (!contains(op))
    return false;
  for (; op->getBlock() != block_; op = op->getParentOp())
    if (op->getParentOp()->hasAttr(spool::kRareElse) && op->getParentRegion()->getRegionNumber() == 1)
      return false;
  return true;
}

bool Span::isInput(Value value) const {
  Operation* source = value.getDefiningOp();
  return !contains(source ? source : value.getParentBlock()->getParentOp());
}

void Span::walk(function_ref<void(Operation*)> visit) const {
  for (Operation* member : ops)
    member->walk<WalkOrder::PreOrder>([&](Operation* op) {
      if (runs(op))
        visit(op);
    });
}

SmallVector<Value> Span::outputs() const {
  SmallVector<Value> values;
  for (Operation* op : ops)
    for (Value result : op->getResults())
      if (!llvm::all_of(result.getUsers(), [&](Operation* user) { return contains(user); }))
        values.push_back(result);
  return values;
}

SmallVector<OpOperand*, 2> usesCarriedInto(Operation* op, unsigned result) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {&op->getOpOperand(result), &loop.getYieldOp()->getOpOperand(result)};
  return llvm::map_to_vector<2>(op->getRegions().drop_back(op->hasAttr(spool::kRareElse)),
                                [&](Region& region) { return &region.front().back().getOpOperand(result); });
}

} // namespace tensorspool
