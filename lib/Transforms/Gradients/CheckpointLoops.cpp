// Under a limit on a gradient's memory, a loop with tapes becomes a function that runs some of its steps:
//
//     steps(most, repeats, skipsOutputs, variables..., captures...) -> (taken, variables...)
//
// A `_CheckpointedLoop` takes the loop's place. Its kernel calls the function again and again, first to run
// the loop, and later to make parts of the tapes that it did not keep. The backward loop stays as it is, and
// so may be in another program. Since the same instructions run both times, a step gives the same bits.
//
// - While `repeats`, each op with an effect is skipped, and its results come from the runtime's journal.
// - While `skipsOutputs`, an array that the loop only writes to keeps its length and nothing else.
#include "Patterns.h"
#include "tensorspool/Analysis/Arrays.h"
#include "tensorspool/Analysis/Demands.h"
#include "tensorspool/Analysis/Tapes.h"
#include "tensorspool/Dialect/Spool/KernelOps.h"
#include "tensorspool/Transforms/LongTapes.h"

#include <mlir/IR/IRMapping.h>

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

/// As runtime::Loop has them.
enum Role : int64_t { kState, kOutput, kFixedTape, kUnevenTape };

/// Larger items are kept by reference, and may share their memory.
constexpr int64_t kFixedItemBytes = 4096;

Type scalarOf(MLIRContext* context, DType dtype) {
  return RankedTensorType::get({}, tf::elementType(context, dtype));
}

Value typed(Value value, Type type) {
  value.setType(type);
  return value;
}

Value scalar(Value value) { return typed(value, scalarOf(value.getContext(), dtypeOf(value))); }

/// Makes `if (flag) instead() else op` of the op. Only the results that are used leave the branches.
void skipWhen(Value flag, Operation* op, function_ref<Value(TfBuilder&, OpResult)> instead) {
  auto used = llvm::filter_to_vector(op->getResults(), [](Value result) { return !result.use_empty(); });
  SmallVector<Value> results(used.begin(), used.end());
  TfBuilder builder(op);
  scf::IfOp branch = spool::createBranch(builder, op->getLoc(), flag, ValueRange(results).getTypes());
  for (auto [old, result] : llvm::zip(results, branch.getResults()))
    old.replaceAllUsesWith(result);
  op->moveBefore(branch.elseBlock(), branch.elseBlock()->end());
  builder.setInsertionPointAfter(op);
  scf::YieldOp::create(builder, op->getLoc(), results);
  builder.setInsertionPointToStart(branch.thenBlock());
  auto others = llvm::map_to_vector(used, [&](OpResult result) { return instead(builder, result); });
  scf::YieldOp::create(builder, op->getLoc(), others);
}

/// The updates of a list that the loop never reads. Nothing for any other variable.
std::optional<SmallVector<Operation*>> writesOfOutput(scf::WhileOp loop, unsigned variable) {
  TensorType elements = elementsOf(loop.getResult(variable));
  if (!elements || holdsObjects(tf::dtypeOf(elements)))
    return std::nullopt;
  SmallVector<Operation*> writes;
  for (Value version : versionsOf(loop.getAfterArguments()[variable]))
    for (OpOperand& use : version.getUses()) {
      Operation* user = use.getOwner();
      if (!loop->isProperAncestor(user) || tfName(user).empty() || user->hasAttr(kHollow) ||
          (is(user, Family::List) && is(user, Trait::IgnoresItems, Op::TensorListResize)))
        continue;
      if (use.getOperandNumber() != 0 || !is(user, Family::List) ||
          !is(user, Trait::Stores, Op::TensorListScatterIntoExistingList))
        return std::nullopt;
      if (storedOperand(user))
        writes.push_back(user);
    }
  return writes;
}

void skipWrite(Value flag, Operation* write) {
  skipWhen(flag, write, [&](TfBuilder& builder, Value result) {
    auto set = dyn_cast<spool::ListSetOp>(write);
    Value list = set ? set.getList() : cast<spool::ListPushOp>(write).getList();
    if (set && !set.mayResize())
      return list;
    auto integer = [&](Op op, ValueRange operands) {
      return scalar(builder.make(op, DType::Int32, operands));
    };
    Value length = integer(Op::TensorListLength, list);
    Value last = set ? integer(Op::Reshape, {set.getIndex(), builder.integers({})}) : length;
    length = integer(Op::Maximum, {length, integer(Op::AddV2, {last, builder.integer(1)})});
    return typed(builder.make(Op::TensorListResize, DType::Variant, {list, length}), result.getType());
  });
}

void skipEffect(Value flag, Operation* op, int64_t& keys) {
  skipWhen(flag, op, [&](TfBuilder& builder, Value result) {
    NamedAttribute key("key", builder.getI64IntegerAttr(keys++));
    OpBuilder after(op->getNextNode());
    createTf(after, op->getLoc(), Op::Note, {}, result, key);
    return createTf(builder, op->getLoc(), Op::Recall, result.getType(), {}, key)->getResult(0);
  });
}

/// Adds a variable that counts the steps, and ends the loop before its own condition is asked, once there are
/// `most` of them or the tapes are full.
scf::WhileOp bounded(scf::WhileOp loop, Value most, ArrayRef<int64_t> roles, bool hasNotes) {
  loop = spool::withVariable(loop, most.getType());
  loop.getInitsMutable().append(TfBuilder(loop).integer(0, DType::Int64));
  TfBuilder step(loop.getYieldOp());
  loop.getYieldOp().getResultsMutable().append(scalar(
      step.make(Op::AddV2, DType::Int64, {loop.getAfterArguments().back(), step.integer(1, DType::Int64)})));

  endUnless(loop, [&](TfBuilder& builder) {
    ValueRange variables = loop.getBeforeArguments();
    Value goesOn = scalar(builder.make(Op::Less, DType::Bool, {variables.back(), most}));
    SmallVector<Value> uneven;
    for (auto [role, variable] : llvm::zip(roles, variables))
      if (role == kUnevenTape)
        uneven.push_back(variable);
    if (!hasNotes && uneven.empty())
      return goesOn;
    Value fits = createTf(builder, loop.getLoc(), Op::TapesFit, goesOn.getType(), uneven)->getResult(0);
    return scalar(builder.make(Op::LogicalAnd, DType::Bool, {goesOn, fits}));
  });
  return loop;
}

/// One loop on its way to being a function.
class Outliner {
public:
  Outliner(scf::WhileOp loop, func::FuncOp steps) : loop_(loop), steps_(steps), roles_(loop.getNumResults()) {
    for (const LoopTape& tape : tapesOf(loop)) {
      bool isFixed = tape.stepBytes && *tape.stepBytes < kFixedItemBytes;
      roles_[tape.variable] = isFixed ? kFixedTape : kUnevenTape;
      fixedBytes_ += isFixed ? *tape.stepBytes + 1 : 0;
    }
    llvm::SetVector<Operation*> skipped;
    for (auto [variable, role] : llvm::enumerate(roles_))
      if (auto writes = role == kState ? writesOfOutput(loop, variable) : std::nullopt) {
        role = kOutput;
        skipped.insert_range(*writes);
      }
    writes_ = skipped.takeVector();
  }

  /// Comes first for every loop, while the loops inside it are still there.
  void skipWrites() {
    for (Operation* write : writes_)
      skipWrite(steps_.getArgument(2), write);
  }

  func::FuncOp outline(int64_t limit, int64_t& keys) {
    SmallVector<Operation*> effects = opsWhere(loop_, isUnrepeatable);
    int64_t firstKey = keys;
    for (Operation* op : effects)
      skipEffect(steps_.getArgument(1), op, keys);

    Block& body = steps_.front();
    OpBuilder inside = OpBuilder::atBlockEnd(&body);
    Location location = loop_.getLoc();
    SmallVector<Value> operands(loop_.getInits());
    for (OpOperand& initial : loop_->getOpOperands())
      initial.set(body.addArgument(loop_.getResult(initial.getOperandNumber()).getType(), location));
    llvm::SetVector<Value> captures;
    // The flags of an outer loop's function are not above the loop yet.
    loop_.walk([&](Operation* op) {
      for (Value operand : op->getOperands())
        if (operand.getParentBlock() != &body && !loop_->isAncestor(operand.getParentBlock()->getParentOp()))
          captures.insert(operand);
    });
    for (Value capture : captures) {
      Value own = ownCopy(capture, inside, operands);
      capture.replaceUsesWithIf(own, [&](OpOperand& use) { return loop_->isAncestor(use.getOwner()); });
    }

    OpBuilder outside(loop_);
    loop_->replaceAllUsesWith(createTf(outside, location, Op::CheckpointedLoop, loop_.getResultTypes(),
                                       operands,
                                       {{"steps", FlatSymbolRefAttr::get(steps_)},
                                        {"limit", outside.getI64IntegerAttr(limit)},
                                        {"roles", outside.getI64ArrayAttr(roles_)},
                                        {"fixed_bytes", outside.getI64IntegerAttr(fixedBytes_)}}));
    loop_->moveBefore(&body, body.end());
    scf::WhileOp loop = bounded(loop_, steps_.getArgument(0), roles_, keys > firstKey);
    SmallVector<Value> results{loop.getResults().back()};
    llvm::append_range(results, loop.getResults().drop_back());
    inside.setInsertionPointToEnd(&body);
    func::ReturnOp::create(inside, location, results);
    WithoutCasts typedAgain(steps_);
    return steps_;
  }

private:
  /// Constants stay constants, and a condition can only be passed as the tensor that it came from.
  Value ownCopy(Value capture, OpBuilder& inside, SmallVector<Value>& operands) {
    Operation* op = capture.getDefiningOp();
    if (constantOf(capture) || isa_and_present<spool::TruthOp, spool::BranchOp>(op)) {
      IRMapping copies;
      for (Value operand : op->getOperands())
        copies.map(operand, ownCopy(operand, inside, operands));
      return inside.clone(*op, copies)->getResult(0);
    }
    operands.push_back(capture);
    return steps_.front().addArgument(capture.getType(), capture.getLoc());
  }

  scf::WhileOp loop_;
  func::FuncOp steps_;
  SmallVector<int64_t> roles_;
  SmallVector<Operation*> writes_;
  int64_t fixedBytes_ = 0;
};

/// Generated code may then pop from the part of a tape that is at hand, as if it were all.
void markIfOnlyPopped(Operation* pop) {
  for (Value version : versionsOf(pop->getResult(0)))
    for (OpOperand& use : version.getUses())
      if (Operation* user = use.getOwner();
          !tfName(user).empty() && !is(user, Op::TensorListPopBack) && storedOperand(user) != &use)
        return;
  pop->setAttr("spool.only_popped", UnitAttr::get(pop->getContext()));
}

func::FuncOp newStepsFunction(func::FuncOp caller, Location location) {
  MLIRContext* context = caller.getContext();
  Type flag = scalarOf(context, DType::Bool);
  auto steps = func::FuncOp::create(
      location, "steps", FunctionType::get(context, {scalarOf(context, DType::Int64), flag, flag}, {}));
  steps.setPrivate();
  steps.addEntryBlock();
  SymbolTable(caller->getParentOp()).insert(steps);
  return steps;
}

SmallVector<func::FuncOp> checkpoint(func::FuncOp function, int64_t limit,
                                     function_ref<bool(scf::WhileOp)> isChosen) {
  int64_t keys = 0;
  WithoutCasts plain(function);
  std::vector<Outliner> loops;
  function.walk([&](Operation* op) {
    if (is(op, Op::TensorListPopBack))
      markIfOnlyPopped(op);
    if (auto loop = dyn_cast<scf::WhileOp>(op); loop && isChosen(loop))
      loops.emplace_back(loop, newStepsFunction(function, op->getLoc()));
  });
  for (Outliner& loop : loops)
    loop.skipWrites();
  return llvm::map_to_vector(loops, [&](Outliner& loop) { return loop.outline(limit, keys); });
}

/// Each start of a checkpointed loop costs microseconds, and each op with an effect an entry in the journal.
bool mayGainByRepeating(scf::WhileOp loop) {
  constexpr int64_t kFewSteps = 256;
  constexpr double kRecycledBytes = 256 << 20;
  auto isFew = [](Value limit) {
    std::optional<Integers> steps = constantIntegers(limit);
    return steps && steps->front() < kFewSteps;
  };
  return !loop->getParentOfType<scf::WhileOp>() && llvm::none_of(stepLimits(loop), isFew) &&
         mostTapeBytes(loop) > kRecycledBytes && !anyOp(loop, isUnrepeatable);
}

} // namespace

SmallVector<func::FuncOp> checkpointLoops(func::FuncOp function) {
  int64_t limit = gradientMemoryOf(function);
  return limit > 0 ? checkpoint(function, limit, needsCheckpoints) : SmallVector<func::FuncOp>();
}

bool hasLongTapes(func::FuncOp function) {
  return anyOp(function, [](Operation* op) {
    return isa<scf::WhileOp>(op) && mayGainByRepeating(cast<scf::WhileOp>(op));
  });
}

SmallVector<func::FuncOp> checkpointLongLoops(func::FuncOp function) {
  return checkpoint(function, /*limit=*/0, mayGainByRepeating);
}

} // namespace tensorspool
