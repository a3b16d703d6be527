// Other threads write a call's variables while it runs, or wait for their turn to. So a long loop counts down
// to a `between_steps`, which the runtime paces to come about once in a millisecond. Where reads have been
// hoisted, they and what was computed from them go into a loop around it, which repeats only after a write:
//
//     w = pack(read(v))              while (again) {
//     while (goesOn(x))                w = pack(read(v))
//       x = step(x, w)         ->      while (left > 0 && goesOn(x))
//                                        x, left = step(x, w), left > 1 ? left - 1 : between_steps(v, w)
//                                      again = left == 0
//                                    }
//
// Without a write the steps run as one loop, and give the same bits. This comes after all other passes, which
// therefore see plain loops. It leaves alone what is split over threads.
#include "Patterns.h"
#include "tensorspool/Analysis/Sharing.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#include <mlir/IR/IRMapping.h>
#include <mlir/Transforms/RegionUtils.h>

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

/// An inner loop leaves this many steps to the loop around it.
constexpr int64_t kFewSteps = 64;

Value scalar(Value value) {
  value.setType(RankedTensorType::get({}, cast<TensorType>(value.getType()).getElementType()));
  return value;
}

bool isVariable(Value value) { return isHandle(value) && tf::heldType(value.getType()); }

bool writes(Operation* op) {
  return effectOf(op) == Effect::ChangesState && op->getNumOperands() > 0 && isVariable(op->getOperand(0));
}

bool isShort(scf::WhileOp loop) {
  return llvm::any_of(stepLimits(loop), [](Value limit) {
    std::optional<Integers> steps = constantIntegers(limit);
    return steps && steps->front() <= kFewSteps;
  });
}

/// The ops before a loop that it would have run at each step had they not been hoisted, and that depend on a
/// variable. Each comes after its operands.
SmallVector<Operation*> renewedFor(scf::WhileOp loop) {
  SmallVector<std::pair<Operation*, int64_t>> path;
  int64_t depth = 0;
  for (Operation* op = loop; !isa<func::FuncOp>(op); op = op->getParentOp())
    path.emplace_back(op, depth += isa<scf::WhileOp>(op));
  llvm::SetVector<Operation*> ops;
  auto isRenewed = [&](Value value) { return ops.contains(value.getDefiningOp()); };
  for (auto [holder, loops] : llvm::reverse(path))
    for (Operation& op : llvm::make_range(holder->getBlock()->begin(), holder->getIterator()))
      if (effectOf(&op) == Effect::None ? op.getNumRegions() == 0 && llvm::any_of(op.getOperands(), isRenewed)
                                        : intAttribute(&op, kLoopsLeft) >= loops)
        ops.insert(&op);
  DenseSet<Operation*> needed;
  for (Operation* op : llvm::reverse(ops))
    if (llvm::any_of(op->getUsers(),
                     [&](Operation* user) { return loop->isProperAncestor(user) || needed.contains(user); }))
      needed.insert(op);
  return llvm::filter_to_vector(ops, [&](Operation* op) { return needed.contains(op); });
}

/// Whether a variable is read before the loop and replaced after it, as in `v.assign(loop(v))`. Another
/// call's update in between would be lost. A loop that waits for one has to let it in all the same.
bool mustKeepTurn(scf::WhileOp loop) {
  if (anyOp(loop, [](Operation* op) { return op->hasAttr(kPolls); }))
    return false;
  DenseSet<Value> read;
  bool isAfter = false, isSpanned = false;
  loop->getParentOfType<func::FuncOp>().walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (op == loop) {
      isAfter = true;
      return WalkResult::skip();
    }
    if (!isAfter && effectOf(op) == Effect::ReadsState && op->getNumOperands() > 0)
      read.insert(uncast(op->getOperand(0)));
    if (isAfter && writes(op) && !is(op, Op::AssignAddVariableOp, Op::AssignSubVariableOp))
      isSpanned |= read.contains(uncast(op->getOperand(0)));
    return WalkResult::advance();
  });
  return isSpanned;
}

/// Adds the variable `left`.
scf::WhileOp withCountdown(scf::WhileOp loop, int64_t first, ValueRange operands, bool keepsTurn) {
  Location location = loop.getLoc();
  Value start = TfBuilder(loop).integer(first);
  loop = spool::withVariable(loop, start.getType());
  loop.getInitsMutable().append(start);
  TfBuilder builder(loop.getYieldOp());
  Value left = loop.getAfterArguments().back(), one = builder.integer(1);
  Value hasMore = scalar(builder.make(Op::Greater, DType::Bool, {left, one}));
  scf::IfOp next = spool::createBranch(builder, location, hasMore, left.getType());
  loop.getYieldOp().getResultsMutable().append(next.getResult(0));
  builder.setInsertionPointToEnd(next.thenBlock());
  scf::YieldOp::create(builder, location, scalar(builder.make(Op::Sub, DType::Int32, {left, one})));
  builder.setInsertionPointToEnd(next.elseBlock());
  Operation* meeting =
      createTf(builder, location, Op::BetweenSteps, left.getType(), operands,
               {{"keeps_turn", builder.getBoolAttr(keepsTurn)}, {tf::kStateful, builder.getUnitAttr()}});
  scf::YieldOp::create(builder, location, meeting->getResults());
  return loop;
}

/// Starts the loop again, from where it stopped, for as long as its last variable ends as 0.
void repeatWith(ArrayRef<Operation*> renewed, scf::WhileOp loop) {
  auto zero = [](TfBuilder& builder, Op comparison, Value left) {
    return scalar(builder.make(comparison, DType::Bool, {left, builder.integer(0)}));
  };
  endUnless(loop,
            [&](TfBuilder& builder) { return zero(builder, Op::Greater, loop.getBeforeArguments().back()); });

  TfBuilder builder(loop);
  SmallVector<Value> start(loop.getInits());
  start.back() = builder.integer(0);
  scf::WhileOp outer = spool::createLoop(builder, loop.getLoc(), start, [&](ValueRange variables) {
    return zero(builder, Op::LessEqual, variables.back());
  });
  loop->replaceAllUsesWith(outer);
  IRMapping copies;
  for (Operation* op : renewed)
    builder.clone(*op, copies);
  loop->moveBefore(scf::YieldOp::create(builder, loop.getLoc(), loop.getResults()));
  visitUsedValuesDefinedAbove(loop->getRegions(),
                              [&](OpOperand* use) { use->set(copies.lookupOrDefault(use->get())); });
  loop->setOperands(0, start.size() - 1, outer.getAfterArguments().drop_back());
  for (Operation* op : llvm::reverse(renewed))
    if (op->use_empty())
      op->erase();
}

/// `written` is null if the function only reads its variables.
void meet(scf::WhileOp loop, Value written, bool isInner) {
  SmallVector<Operation*> renewed = renewedFor(loop);
  SmallVector<Value> operands{written};
  for (Operation* op : renewed)
    if (is(op, Op::ReadVariableOp))
      operands.append({op->getOperand(0), op->getResult(0)});
  if (!written && renewed.empty())
    return;
  if (!written)
    operands[0] = operands[1];
  loop = withCountdown(loop, isInner ? kFewSteps : 1, operands, written && mustKeepTurn(loop));
  if (!renewed.empty())
    repeatWith(renewed, loop);
}

} // namespace

void meetThreads(func::FuncOp function) {
  if (llvm::none_of(function.getArguments(), isVariable))
    return;
  Value written;
  SmallVector<std::pair<scf::WhileOp, bool>> loops;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (writes(op) && llvm::is_contained(function.getArguments(), uncast(op->getOperand(0))))
      written = uncast(op->getOperand(0));
    if (!isa<scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op))
      return WalkResult::skip();
    bool isInner = op->getParentOfType<scf::WhileOp>();
    if (auto loop = dyn_cast<scf::WhileOp>(op); loop && !(isInner && isShort(loop)))
      loops.emplace_back(loop, isInner);
    return WalkResult::advance();
  });
  for (auto [loop, isInner] : loops)
    meet(loop, written, isInner);
}

} // namespace tensorspool
