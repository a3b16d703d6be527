#include "Prepare.h"

#include "tensorspool/Analysis/Loops.h"
#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

Type stateType(MLIRContext* context) { return RankedTensorType::get({}, tf::VariantType::get(context, {})); }

/// A check makes a constant of a value that it pins, which is false once it has failed. A loop that only
/// counts goes on after that, so its counter takes its step before any check, by an op that nothing else
/// reads.
void stepFirst(OpBuilder& builder, scf::WhileOp loop, unsigned variable, int64_t stride) {
  Value counter = loop.getAfterArguments()[variable];
  Value step = createConstant(builder, loop.getLoc(),
                              runtime::Tensor::ofIntegers(runtime::DType::Int32, {}, {&stride, 1}));
  Operation* next = createTf(builder, loop.getLoc(), Op::AddV2, counter.getType(), {counter, step});
  loop.getYieldOp().setOperand(variable, next->getResult(0));
}

void markLimits(scf::WhileOp loop) {
  Limits found = limitsOf(loop);
  auto limits = llvm::filter_to_vector(
      found.each, [](const Limits::Limit& each) { return dtypeOf(each.limit) == runtime::DType::Int32; });
  bool counts = found.areAll && limits.size() == found.each.size();
  SmallVector<Value> ends;
  SmallVector<int64_t> strides;
  for (auto [variable, limit, isUpper] : limits) {
    int64_t stride = strides.emplace_back(strideOf(loop, variable));
    counts &= isUpper ? stride > 0 : stride < 0;
    ends.append({loop.getInits()[variable], limit});
    if (!loop.isDefinedOutsideOfLoop(limit))
      limit.getDefiningOp()->moveBefore(loop);
  }
  OpBuilder builder(loop);
  if (counts)
    createTf(builder, loop.getLoc(), Op::Trips, {}, ends,
             builder.getNamedAttr("strides", builder.getI64ArrayAttr(strides)));
  builder.setInsertionPointToStart(loop.getAfterBody());
  for (auto [each, stride] : llvm::zip(limits, strides))
    if (counts)
      stepFirst(builder, loop, each.variable, stride);
  builder.setInsertionPointToStart(loop.getAfterBody());
  for (auto [variable, limit, isUpper] : limits) {
    Value counter = loop.getAfterArguments()[variable];
    Operation* assume = createTf(builder, loop.getLoc(), Op::Assume, counter.getType(), {counter, limit},
                                 builder.getNamedAttr("upper", builder.getBoolAttr(isUpper)));
    counter.replaceAllUsesExcept(assume->getResult(0), assume);
    builder.setInsertionPoint(assume);
  }
}

/// Whether the op can neither fail nor touch the state.
bool isHarmless(Operation& op) {
  return isa<spool::CastOp, spool::TruthOp>(op) ||
         (is(&op, Op::Const, Trait::Cheap) && shapeOf(op.getResult(0)).rank() == 0);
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
  loop = spool::withVariable(loop, first.getType());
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
    if (!loop.isDefinedOutsideOfLoop(uncast(value)))
      sources.insert({uncast(value), isFlag});
  };
  follow(verdictOf(loop), true);
  for (size_t index = 0; index < sources.size(); ++index) {
    auto [value, isFlag] = sources[index];
    Operation* op = value.getDefiningOp();
    if (auto variable = dyn_cast<BlockArgument>(value)) {
      if (!isFlag || variable.getOwner()->getParentOp() != loop)
        return false;
      follow(loop.getYieldOp().getOperand(variable.getArgNumber()), true);
    } else if (is(op, Op::ReadVariableOp) && loop.isDefinedOutsideOfLoop(uncast(op->getOperand(0)))) {
      polled.insert(uncast(op->getOperand(0)));
    } else if (isa<scf::WhileOp>(op) || effectOf(op) != Effect::None) {
      return false;
    } else {
      for (Value operand : op->getOperands())
        follow(operand, isFlag && (tfName(op).empty() || is(op, Trait::Logic)));
      for (Value yielded : carriedInto(op, cast<OpResult>(value).getResultNumber()))
        follow(yielded, isFlag);
    }
  }
  auto changesOne = [&](Operation* op) {
    return effectOf(op) == Effect::ChangesState &&
           llvm::any_of(op->getOperands(), [&](Value handle) { return polled.contains(uncast(handle)); });
  };
  return !polled.empty() && !anyOp(*loop, changesOne);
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
    createTf(builder, loop.getLoc(), Op::Waits, {}, {},
             builder.getNamedAttr("starts", builder.getBoolAttr(true)));
    builder.setInsertionPointToStart(loop.getAfterBody());
    createTf(builder, loop.getLoc(), Op::Waits, {}, {});
  }
  if (!llvm::all_of(loop.getBeforeBody()->without_terminator(), isHarmless))
    rotate(loop);
}

void joinOperands(Operation* op, int64_t place, bool isBackEdge = false) {
  OpBuilder builder(op);
  SmallVector<Type> types(op->getOperandTypes());
  types.push_back(stateType(op->getContext()));
  op->setOperands(createTf(builder, op->getLoc(), Op::Join, types, op->getOperands(),
                           {builder.getNamedAttr("place", builder.getI64IntegerAttr(place)),
                            builder.getNamedAttr("back", builder.getBoolAttr(isBackEdge))})
                      ->getResults());
}

void resumeAt(OpBuilder builder, Value state) { createTf(builder, state.getLoc(), Op::Resume, {}, state); }

Operation* markLoop(scf::WhileOp loop, int64_t place) {
  loop = spool::withVariable(loop, stateType(loop.getContext()));
  joinOperands(loop, place);
  joinOperands(loop.getYieldOp(), place, /*isBackEdge=*/true);
  for (Block* block : {loop.getBeforeBody(), loop.getAfterBody()})
    resumeAt(OpBuilder::atBlockBegin(block), block->getArguments().back());
  Operation* truth = loop.getConditionOp().getCondition().getDefiningOp();
  OpBuilder builder(truth);
  Value verdict = truth->getOperand(0);
  truth->setOperand(0,
                    createTf(builder, loop.getLoc(), Op::Continue, verdict.getType(), verdict)->getResult(0));
  return loop;
}

Operation* markBranches(Operation* op, int64_t place) {
  Type type = stateType(op->getContext());
  OpBuilder builder(op);
  Value before = createTf(builder, op->getLoc(), Op::Save, type, {})->getResult(0);
  for (Region& region : op->getRegions()) {
    resumeAt(OpBuilder::atBlockBegin(&region.front()), before);
    joinOperands(region.front().getTerminator(), place);
  }
  return spool::withResult(op, type);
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
  Operation* enter = createTf(builder, function.getLoc(), Op::Enter, function.getArgumentTypes(), {});
  for (auto [argument, value] : llvm::zip(body.getArguments(), enter->getResults()))
    argument.replaceAllUsesWith(value);
  body.eraseArguments(0, body.getNumArguments());
  builder.setInsertionPoint(body.getTerminator());
  createTf(builder, function.getLoc(), Op::Exit, {}, body.getTerminator()->getOperands());
  body.getTerminator()->setOperands({});
  function.setType(builder.getFunctionType({}, {}));

  int64_t sites = 0;
  function.getBody().walk([&](Operation* op) { op->setAttr("_site", builder.getI64IntegerAttr(sites++)); });
}

} // namespace tensorspool::xla
