#include "Prepare.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Transforms/Loops.h"

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

Type stateType(MLIRContext* context) { return RankedTensorType::get({}, tf::VariantType::get(context, {})); }

Value withoutCasts(Value value) {
  while (auto cast = value.getDefiningOp<spool::CastOp>())
    value = cast.getInput();
  return value;
}

/// A part of a loop's condition that holds one of its variables below or above a limit.
struct Limit {
  unsigned variable;
  Value limit;
  bool isUpper;
};

/// Adds the limits that hold when the verdict does. Returns whether they are all that it asks.
bool findLimits(scf::WhileOp loop, Value verdict, SmallVectorImpl<Limit>& limits, DenseSet<Value>& seen) {
  // The first visit has had its say.
  if (!seen.insert(withoutCasts(verdict)).second)
    return true;
  Operation* op = withoutCasts(verdict).getDefiningOp();
  if (isa_and_present<spool::TruthOp>(op))
    return findLimits(loop, op->getOperand(0), limits, seen);
  if (tfName(op) == "LogicalAnd") {
    bool left = findLimits(loop, op->getOperand(0), limits, seen);
    return findLimits(loop, op->getOperand(1), limits, seen) && left;
  }
  // Python's `and` is traced as `b if a else a`.
  if (auto branch = dyn_cast_if_present<scf::IfOp>(op)) {
    unsigned index = cast<OpResult>(withoutCasts(verdict)).getResultNumber();
    auto truth = branch.getCondition().getDefiningOp<spool::TruthOp>();
    if (truth && withoutCasts(branch.elseYield().getOperand(index)) == withoutCasts(truth.getInput()))
      findLimits(loop, truth.getInput(), limits, seen);
    return false;
  }
  if (tfName(op) != "Less" && tfName(op) != "Greater")
    return false;
  auto variable = dyn_cast<BlockArgument>(withoutCasts(op->getOperand(0)));
  Value limit = withoutCasts(op->getOperand(1));
  auto counter = RankedTensorType::get({}, IntegerType::get(op->getContext(), 32));
  if (!variable || variable.getOwner() != loop.getBeforeBody() || variable.getType() != counter ||
      limit.getType() != counter)
    return false;
  if (loop->isAncestor(limit.getParentBlock()->getParentOp())) {
    if (!constantOf(limit))
      return false;
    limit.getDefiningOp()->moveBefore(loop);
  }
  limits.push_back({variable.getArgNumber(), limit, tfName(op) == "Less"});
  return true;
}

/// What each step adds to a variable; 0 unless that is a constant.
int64_t strideOf(scf::WhileOp loop, unsigned variable) {
  Operation* next = withoutCasts(loop.getYieldOp().getOperand(variable)).getDefiningOp();
  if (!llvm::is_contained({"AddV2", "Add", "Sub"}, tfName(next)) ||
      withoutCasts(next->getOperand(0)) != loop.getAfterArguments()[variable])
    return 0;
  std::optional<Integers> step = constantIntegers(next->getOperand(1));
  return step && step->size() == 1 ? (tfName(next) == "Sub" ? -step->front() : step->front()) : 0;
}

void markLimits(scf::WhileOp loop) {
  SmallVector<Limit> limits;
  DenseSet<Value> seen;
  bool counts = findLimits(loop, loop.getConditionOp().getCondition(), limits, seen);
  SmallVector<Value> ends;
  SmallVector<int64_t> strides;
  for (auto [variable, limit, isUpper] : limits) {
    int64_t stride = strides.emplace_back(strideOf(loop, variable));
    counts &= isUpper ? stride > 0 : stride < 0;
    ends.append({loop.getInits()[variable], limit});
  }
  OpBuilder builder(loop);
  if (counts)
    createTf(builder, loop.getLoc(), "_Trips", {}, ends,
             builder.getNamedAttr("strides", builder.getI64ArrayAttr(strides)));
  builder.setInsertionPointToStart(loop.getAfterBody());
  for (auto [variable, limit, isUpper] : limits) {
    Value counter = loop.getAfterArguments()[variable];
    Operation* assume = createTf(builder, loop.getLoc(), "_Assume", counter.getType(), {counter, limit},
                                 builder.getNamedAttr("upper", builder.getBoolAttr(isUpper)));
    counter.replaceAllUsesExcept(assume->getResult(0), assume);
    builder.setInsertionPoint(assume);
  }
}

/// Whether the op can neither fail nor touch the state.
bool isHarmless(Operation& op) {
  return isa<spool::CastOp, spool::TruthOp>(op) ||
         (llvm::is_contained({"Const", "Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual",
                              "LogicalAnd", "LogicalOr", "LogicalNot", "AddV2", "Sub", "Mul", "Abs"},
                             tfName(&op)) &&
          shapeOf(op.getResult(0)).rank() == 0);
}

Value verdictOf(scf::WhileOp loop) {
  return loop.getConditionOp().getCondition().getDefiningOp()->getOperand(0);
}

Value cloneCondition(OpBuilder& builder, scf::WhileOp loop, ValueRange variables) {
  IRMapping mapping;
  mapping.map(loop.getBeforeArguments(), variables);
  for (Operation& op : loop.getBeforeBody()->without_terminator())
    if (&op != loop.getConditionOp().getCondition().getDefiningOp())
      builder.clone(op, mapping);
  return mapping.lookupOrDefault(verdictOf(loop));
}

/// XLA's conditions give nothing but their verdict. So one that can fail is computed before the loop and at
/// the end of each step.
void rotate(scf::WhileOp loop) {
  OpBuilder builder(loop);
  Value first = cloneCondition(builder, loop, loop.getInits());
  builder.setInsertionPoint(loop.getYieldOp());
  Value next = cloneCondition(builder, loop, loop.getYieldOp().getOperands());
  loop = withVariable(loop, first.getType());
  loop.getInitsMutable().append(first);
  loop.getYieldOp().getResultsMutable().append(next);
  Operation* truth = loop.getConditionOp().getCondition().getDefiningOp();
  truth->setOperand(0, loop.getBeforeArguments().back());
  while (Operation* op = truth->getPrevNode())
    op->erase();
}

/// Whether the loop's end depends on variables that it does not change, and on nothing that it carries but
/// flags.
bool waitsForOthers(scf::WhileOp loop) {
  DenseSet<Value> polled;
  // Each with whether only logic lies between it and the verdict.
  llvm::SetVector<std::pair<Value, int>> sources;
  auto follow = [&](Value value, bool isFlag) {
    if (!loop.isDefinedOutsideOfLoop(withoutCasts(value)))
      sources.insert({withoutCasts(value), isFlag});
  };
  follow(verdictOf(loop), true);
  for (size_t index = 0; index < sources.size(); ++index) {
    auto [value, isFlag] = sources[index];
    Operation* op = value.getDefiningOp();
    if (auto variable = dyn_cast<BlockArgument>(value)) {
      if (!isFlag || variable.getOwner()->getParentOp() != loop)
        return false;
      follow(loop.getYieldOp().getOperand(variable.getArgNumber()), true);
    } else if (tfName(op) == "ReadVariableOp" &&
               loop.isDefinedOutsideOfLoop(withoutCasts(op->getOperand(0)))) {
      polled.insert(withoutCasts(op->getOperand(0)));
    } else if (isa<scf::WhileOp>(op) || effectOf(op) != Effect::None) {
      return false;
    } else {
      for (Value operand : op->getOperands())
        follow(operand, isFlag && (tfName(op).empty() || tfName(op).starts_with("Logical")));
      for (Region& region : op->getRegions())
        follow(region.front().getTerminator()->getOperand(cast<OpResult>(value).getResultNumber()), isFlag);
    }
  }
  auto changesOne = [&](Operation* op) {
    bool changes = effectOf(op) == Effect::ChangesState && llvm::any_of(op->getOperands(), [&](Value handle) {
                     return polled.contains(withoutCasts(handle));
                   });
    return changes ? WalkResult::interrupt() : WalkResult::advance();
  };
  return !polled.empty() && !loop.walk(changesOne).wasInterrupted();
}

void simplifyCondition(scf::WhileOp loop) {
  // A loop in the condition goes first, because rotation copies it.
  for (scf::WhileOp inner : llvm::to_vector(loop.getBeforeBody()->getOps<scf::WhileOp>()))
    simplifyCondition(inner);
  // The condition gets a last op of its own, which nothing else shares.
  OpBuilder builder(loop.getConditionOp());
  loop.getConditionOp().getConditionMutable().assign(
      spool::TruthOp::create(builder, loop.getLoc(), builder.getI1Type(), verdictOf(loop)));
  markLimits(loop);
  if (waitsForOthers(loop)) {
    builder.setInsertionPoint(loop);
    createTf(builder, loop.getLoc(), "_Waits", {}, {},
             builder.getNamedAttr("starts", builder.getBoolAttr(true)));
    builder.setInsertionPointToStart(loop.getAfterBody());
    createTf(builder, loop.getLoc(), "_Waits", {}, {});
  }
  if (!llvm::all_of(loop.getBeforeBody()->without_terminator(), isHarmless))
    rotate(loop);
}

void joinOperands(Operation* op, int64_t place, bool isBackEdge = false) {
  OpBuilder builder(op);
  SmallVector<Type> types(op->getOperandTypes());
  types.push_back(stateType(op->getContext()));
  op->setOperands(createTf(builder, op->getLoc(), "_Join", types, op->getOperands(),
                           {builder.getNamedAttr("place", builder.getI64IntegerAttr(place)),
                            builder.getNamedAttr("back", builder.getBoolAttr(isBackEdge))})
                      ->getResults());
}

void resumeAt(OpBuilder builder, Value state) { createTf(builder, state.getLoc(), "_Resume", {}, state); }

Operation* markLoop(scf::WhileOp loop, int64_t place) {
  loop = withVariable(loop, stateType(loop.getContext()));
  joinOperands(loop, place);
  joinOperands(loop.getYieldOp(), place, /*isBackEdge=*/true);
  for (Block* block : {loop.getBeforeBody(), loop.getAfterBody()})
    resumeAt(OpBuilder::atBlockBegin(block), block->getArguments().back());
  Operation* truth = loop.getConditionOp().getCondition().getDefiningOp();
  OpBuilder builder(truth);
  Value verdict = truth->getOperand(0);
  truth->setOperand(0,
                    createTf(builder, loop.getLoc(), "_Continue", verdict.getType(), verdict)->getResult(0));
  return loop;
}

Operation* markBranches(Operation* op, int64_t place) {
  Type type = stateType(op->getContext());
  OpBuilder builder(op);
  Value before = createTf(builder, op->getLoc(), "_Save", type, {})->getResult(0);
  for (Region& region : op->getRegions()) {
    resumeAt(OpBuilder::atBlockBegin(&region.front()), before);
    joinOperands(region.front().getTerminator(), place);
  }
  return withResult(op, type);
}

void markBlock(Block& block, int64_t& places) {
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block)))
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      simplifyCondition(loop);
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (op->getNumRegions() == 0)
      continue;
    for (Region& region : op->getRegions())
      markBlock(region.front(), places);
    op = isa<scf::WhileOp>(op) ? markLoop(cast<scf::WhileOp>(op), places++) : markBranches(op, places++);
    resumeAt(OpBuilder(op->getNextNode()), op->getResults().back());
  }
}

} // namespace

void joinBroadcastGradients(func::FuncOp function) {
  function.walk([](Operation* reshape) {
    Operation* sum =
        tfName(reshape) == "Reshape" ? producer(withoutCasts(reshape->getOperand(0)), "Sum") : nullptr;
    Value axes = sum ? withoutCasts(sum->getOperand(1)) : Value();
    Operation* finder = axes ? producer(axes, "BroadcastGradientArgs") : nullptr;
    if (!finder || withoutCasts(finder->getOperand(cast<OpResult>(axes).getResultNumber())) !=
                       withoutCasts(reshape->getOperand(1)))
      return;
    OpBuilder builder(reshape);
    reshape->replaceAllUsesWith(createTf(builder, reshape->getLoc(), "_SumToShape", reshape->getResultTypes(),
                                         {sum->getOperand(0), reshape->getOperand(1)}));
  });
}

std::vector<std::string> numberStreams(func::FuncOp function) {
  std::vector<std::string> names;
  llvm::StringMap<int> copies;
  function.walk([&](Operation* op) {
    if (intAttribute(op, "seed") == 0 && intAttribute(op, "seed2") == 0)
      return;
    op->setAttr("_stream", OpBuilder(op).getI64IntegerAttr(names.size()));
    runtime::Origin origin = tf::originOf(op->getLoc());
    std::string name = origin.function + "/" + origin.node;
    names.push_back(name + "/" + std::to_string(copies[name]++));
  });
  return names;
}

void addMarkers(func::FuncOp function) {
  Block& body = function.front();
  int64_t places = 0;
  markBlock(body, places);

  auto builder = OpBuilder::atBlockBegin(&body);
  Operation* enter = createTf(builder, function.getLoc(), "_Enter", function.getArgumentTypes(), {});
  for (auto [argument, value] : llvm::zip(body.getArguments(), enter->getResults()))
    argument.replaceAllUsesWith(value);
  body.eraseArguments(0, body.getNumArguments());
  builder.setInsertionPoint(body.getTerminator());
  createTf(builder, function.getLoc(), "_Exit", {}, body.getTerminator()->getOperands());
  body.getTerminator()->setOperands({});
  function.setType(builder.getFunctionType({}, {}));

  int64_t sites = 0;
  function.getBody().walk([&](Operation* op) { op->setAttr("_site", builder.getI64IntegerAttr(sites++)); });
}

} // namespace tensorspool::xla
