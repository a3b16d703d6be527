// A loop's gradient gets each step's values from a tape: a list that the forward loop pushes to once per
// step, and that the backward loop pops once per step.
//
// - A value that is the same at each step needs no tape.
// - Where only the length or the shape of a value is asked for, the tape holds that.
// - A few cheap ops on values that have tapes anyway, or on the step's number, cost less than a tape does.
// - A small value from a branch needs no optional around it, which would be allocated at each step.
// - An inner loop makes a new tape each time it runs, which goes on a tape of tapes. If the backward inner
//   loop takes as many steps as the forward one did, one flat tape holds the same values in the same order.
#include "Patterns.h"
#include "tensorspool/Analysis/Tapes.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"

#include <mlir/IR/IRMapping.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// A loop variable that each step passes through one op, and uses for nothing else.
template <class Update>
struct Thread {
  static std::optional<Thread> at(Operation* owner, unsigned index) {
    auto loop = dyn_cast_if_present<scf::WhileOp>(owner);
    auto op = dyn_cast_if_present<Update>(loop ? onlyUpdate(loop, index) : nullptr);
    return op ? std::optional(Thread{loop, index, op}) : std::nullopt;
  }
  /// Null unless the list starts empty.
  spool::ListEmptyOp start() { return loop.getInits()[index].getDefiningOp<spool::ListEmptyOp>(); }
  Value result() { return loop.getResult(index); }
  /// The variable now goes through an inner loop instead.
  void routeThrough(Thread inner) {
    inner.loop->setOperand(inner.index, loop.getAfterArguments()[index]);
    loop.getYieldOp().setOperand(index, inner.result());
  }

  scf::WhileOp loop;
  unsigned index;
  Update op;
};
using Filler = Thread<spool::ListPushOp>;
using Drainer = Thread<spool::ListPopOp>;

/// The loop that filled this list from empty.
std::optional<Filler> fillerOf(Value list) {
  auto result = dyn_cast<OpResult>(list);
  if (!result || !list.hasOneUse())
    return std::nullopt;
  std::optional<Filler> filler = Filler::at(result.getOwner(), result.getResultNumber());
  return filler && filler->start() && filler->start()->hasOneUse() ? filler : std::nullopt;
}

/// The loop that pops this list, which nothing else sees.
std::optional<Drainer> drainerOf(Value list) {
  if (!list.hasOneUse())
    return std::nullopt;
  OpOperand& use = *list.use_begin();
  std::optional<Drainer> drainer = Drainer::at(use.getOwner(), use.getOperandNumber());
  return drainer && drainer->result().use_empty() && drainer->loop->getBlock() == list.getParentBlock()
             ? drainer
             : std::nullopt;
}

bool isStepCountOf(Value value, scf::WhileOp loop) {
  return value && value.getDefiningOp() == loop && countsSteps(loop, cast<OpResult>(value).getResultNumber());
}

bool cannotOverflow(Filler filler) {
  Value capacity = filler.start().getLimit();
  return constantIntegers(capacity) == Integers{-1} || llvm::is_contained(stepLimits(filler.loop), capacity);
}

/// What the forward loop pushed, if the value is what the backward loop pops from one of its tapes.
Value pushedAs(Value popped, scf::WhileOp forward, scf::WhileOp backward) {
  for (Value list : backward.getInits()) {
    std::optional<Filler> filler = fillerOf(list);
    std::optional<Drainer> drainer = drainerOf(list);
    if (filler && drainer && filler->loop == forward && drainer->op.getItem() == popped)
      return filler->op.getItem();
  }
  return {};
}

void flatten(Filler filler, Drainer drainer) {
  std::optional<Filler> innerFiller = fillerOf(filler.op.getItem());
  std::optional<Drainer> innerDrainer = drainerOf(drainer.op.getItem());
  if (!innerFiller || !innerDrainer || innerFiller->loop->getBlock() != filler.op->getBlock() ||
      !cannotOverflow(*innerFiller) || needsCheckpoints(innerFiller->loop))
    return;
  Value steps = stepCount(innerDrainer->loop);
  spool::ListEmptyOp empty = innerFiller->start();
  if (!steps || !isStepCountOf(pushedAs(steps, filler.loop, drainer.loop), innerFiller->loop) ||
      !filler.loop.isDefinedOutsideOfLoop(empty.getShape()))
    return;
  TfBuilder builder(filler.loop);
  Value unlimited = builder.integer(-1);
  auto flat = cast<spool::ListEmptyOp>(builder.clone(*empty));
  flat.getLimitMutable().set(unlimited);
  filler.loop->setOperand(filler.index, flat.getList());
  filler.routeThrough(*innerFiller);
  drainer.routeThrough(*innerDrainer);
  forgetItems(flat.getList());
}

/// The op that every user of the value is a copy of, if that asks for its length or its shape.
Operation* onlyQuestion(Value value) {
  Operation* first = value.use_empty() ? nullptr : *value.user_begin();
  auto isAlike = [&](Operation* op) {
    return op->getName() == first->getName() && op->getAttrDictionary() == first->getAttrDictionary();
  };
  return is(first, Op::TensorListLength, Op::Shape) && llvm::all_of(value.getUsers(), isAlike) ? first
                                                                                               : nullptr;
}

/// The tape holds `answer`, which is what every user of the popped value gave.
void keepInstead(Filler filler, Drainer drainer, Value answer) {
  filler.op.getItemMutable().set(answer);
  spool::ListEmptyOp empty = filler.start();
  TfBuilder builder(empty);
  empty.getShapeMutable().set(builder.integer(-1));
  empty->setAttr("shape_type", builder.typeOf("shape_type", runtime::DType::Int32).getValue());
  for (Operation* op : std::array<Operation*, 3>{empty, filler.op, drainer.op})
    op->setAttr("element_dtype", builder.typeOf("element_dtype", dtypeOf(answer)).getValue());
  Value popped = drainer.op.getItem();
  forgetItems(empty.getList());
  popped.setType(answer.getType());
  for (Operation* user : llvm::to_vector(popped.getUsers())) {
    user->getResult(0).replaceAllUsesWith(popped);
    user->erase();
  }
}

void keepAnswer(Filler filler, Drainer drainer, Operation* question) {
  Value item = filler.op.getItem();
  while (Operation* zeros = producer(item, Op::ZerosLike))
    item = zeros->getOperand(0);
  TfBuilder builder(filler.op);
  builder.setInsertionPointAfterValue(item);
  Operation* asked = builder.clone(*question);
  asked->setOperand(0, item);
  keepInstead(filler, drainer, asked->getResult(0));
}

/// Puts a small value on the tape as it is, where a branch wraps it in an optional. The branches that lack it
/// give zeros, which nothing reads.
bool unwrap(Filler filler, Drainer drainer) {
  constexpr int64_t kLargestBytes = 4096;
  Value item = filler.op.getItem();
  Operation* branches = item.getDefiningOp();
  TensorType type = elementsOf(item);
  if (!isa_and_present<scf::IfOp, scf::IndexSwitchOp>(branches) || !item.hasOneUse() || !type ||
      !type.hasStaticShape() || holdsObjects(tf::dtypeOf(type)) ||
      type.getNumElements() > kLargestBytes / sizeOf(tf::dtypeOf(type)))
    return false;
  auto yields = llvm::map_to_vector(branches->getRegions(), [&](Region& region) {
    return &region.front().getTerminator()->getOpOperand(cast<OpResult>(item).getResultNumber());
  });
  auto wraps = [](OpOperand* yielded) {
    Operation* op = yielded->get().getDefiningOp();
    // What is known of a shape would not survive being joined with zeros.
    return is(op, Op::OptionalNone) || (is(op, Op::OptionalFromValue) && op->getNumOperands() == 1 &&
                                        !producer(op->getOperand(0), Op::Shape));
  };
  auto unwraps = [&](Operation* op) {
    return is(op, Op::OptionalGetValue) && op->getNumResults() == 1 && op->getResult(0).getType() == type;
  };
  if (!llvm::all_of(yields, wraps) || !llvm::all_of(drainer.op.getItem().getUsers(), unwraps))
    return false;
  for (OpOperand* yielded : yields) {
    Operation* op = yielded->get().getDefiningOp();
    OpBuilder builder(branches);
    yielded->set(op->getNumOperands() == 1
                     ? op->getOperand(0)
                     : createConstant(builder, op->getLoc(),
                                      runtime::Tensor::zeros(tf::dtypeOf(type), tf::shapeOf(type))));
  }
  item.setType(type);
  keepInstead(filler, drainer, item);
  return true;
}

/// Computes values of a forward step again in the backward step that undoes it.
class Recomputer {
public:
  Recomputer(scf::WhileOp forward, scf::WhileOp backward) : forward_(forward), backward_(backward) {}

  void add(Value item, spool::ListPopOp pop) { pops_.insert({item, pop}); }

  void dropCheapTapes() {
    // The cheapest first, since a value that others are made of has to stay.
    for (int most = 1; most <= kMostOps; ++most)
      for (auto [item, pop] : pops_) {
        llvm::SetVector<Value> recipe;
        int ops = kMostOps - most;
        if (!isKept(item) || sources_.contains(item) || !plan(item, item, recipe, ops))
          continue;
        pop.getItem().replaceAllUsesWith(compute(recipe));
        dropped_.insert(item);
      }
  }

private:
  static constexpr int kMostOps = 3;

  bool isKept(Value value) const { return pops_.contains(value) && !dropped_.contains(value); }

  /// The backward loop's own counter, if the value is the number of the forward step.
  Value counterFor(Value value) {
    if (!isStepNumber(forward_, value))
      return {};
    for (BlockArgument counter : backward_.getAfterArguments())
      if (isStepNumber(backward_, counter) && counter.getType() == value.getType() &&
          stepCount(backward_).getType() == value.getType())
        return counter;
    return {};
  }

  /// Adds the value to the recipe after all that it needs, if that is cheap.
  bool plan(Value value, Value goal, llvm::SetVector<Value>& recipe, int& ops) {
    if (forward_.isDefinedOutsideOfLoop(value) || recipe.contains(value))
      return true;
    if (!(value != goal && isKept(value)) && !counterFor(value)) {
      Operation* op = value.getDefiningOp();
      ++ops;
      if (!isCheap(op) || ops > kMostOps ||
          !llvm::all_of(op->getOperands(), [&](Value operand) { return plan(operand, goal, recipe, ops); }))
        return false;
    }
    recipe.insert(value);
    return true;
  }

  /// At the top of the backward step, where it comes before every use.
  Value compute(const llvm::SetVector<Value>& recipe) {
    Block* body = backward_.getAfterBody();
    Operation* rest = &body->front();
    while (early_.contains(rest))
      rest = rest->getNextNode();
    IRMapping copies;
    for (Value value : recipe)
      if (value != recipe.back() && isKept(value) && !counterFor(value)) {
        spool::ListPopOp pop = pops_.lookup(value);
        if (pop == rest)
          rest = rest->getNextNode();
        else if (!early_.contains(pop))
          pop->moveBefore(rest);
        early_.insert(pop);
        sources_.insert(value);
        copies.map(value, pop.getItem());
      }
    TfBuilder builder(rest);
    for (Value value : recipe) {
      if (copies.contains(value))
        continue;
      if (Value counter = counterFor(value)) {
        runtime::DType dtype = dtypeOf(value);
        Value last = builder.make(Op::Sub, dtype, {stepCount(backward_), builder.integer(1, dtype)});
        copies.map(value, builder.make(Op::Sub, dtype, {last, counter}));
        copies.lookup(value).setType(value.getType());
      } else {
        builder.clone(*value.getDefiningOp(), copies);
      }
    }
    return copies.lookup(recipe.back());
  }

  static bool isCheap(Operation* op) {
    if (is(op, Op::Pack))
      return shapeOf(op->getResult(0)).rank() == 1;
    // Halves and complex numbers take more to compute.
    return is(op, Trait::Cheap) && kernelFor(op) && llvm::all_of(op->getOperands(), [](Value operand) {
             runtime::DType dtype = dtypeOf(operand);
             return dtype == runtime::DType::Bool ||
                    (sizeOf(dtype) >= 4 && !isComplex(dtype) && !holdsObjects(dtype));
           });
  }

  scf::WhileOp forward_, backward_;
  llvm::MapVector<Value, spool::ListPopOp> pops_;
  DenseSet<Value> sources_, dropped_;
  /// The pops that have been moved to the top.
  DenseSet<Operation*> early_;
};

} // namespace

void shortenTapes(func::FuncOp function) {
  WithoutCasts plain(function);
  function.walk([](scf::WhileOp forward) {
    llvm::MapVector<Operation*, Recomputer> recomputers;
    for (Value list : forward.getResults()) {
      std::optional<Filler> filler = fillerOf(list);
      std::optional<Drainer> drainer = drainerOf(list);
      if (!filler || !drainer || !cannotOverflow(*filler) ||
          !isStepCountOf(stepCount(drainer->loop), forward))
        continue;
      Value item = filler->op.getItem(), popped = drainer->op.getItem();
      if (dtypeOf(item) != dtypeOf(popped))
        continue;
      if (forward.isDefinedOutsideOfLoop(item))
        popped.replaceAllUsesWith(item);
      else if (Operation* question = onlyQuestion(popped))
        keepAnswer(*filler, *drainer, question);
      else if (dtypeOf(item) == runtime::DType::Variant) {
        if (!unwrap(*filler, *drainer))
          flatten(*filler, *drainer);
      } else if (drainer->loop.isDefinedOutsideOfLoop(drainer->op.getShape())) {
        recomputers.try_emplace(drainer->loop, forward, drainer->loop).first->second.add(item, drainer->op);
      }
    }
    for (auto& [backward, recomputer] : recomputers)
      recomputer.dropCheapTapes();
  });
}

} // namespace tensorspool
