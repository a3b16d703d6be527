// A stateful random op moves its generator on by the same distance at each run. So where a loop's steps can
// be counted, it takes all its numbers from the generator before it starts, and each step finds its own among
// them with the op's stateless twin.
#include "SizeBuilder.h"
#include "tensorspool/Analysis/Loops.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Transforms/Parallelize.h"
#include "tensorspool/runtime/Draws.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

/// A string attribute of a twin: the name of the op that it stands for.
constexpr StringLiteral kStandsFor = "_stands_for";

bool isAtHand(Value value, scf::WhileOp before) {
  return constantOf(value) || before.isDefinedOutsideOfLoop(value);
}

Value fetch(SizeBuilder& builder, Value value) {
  return constantOf(value) ? builder.clone(*uncast(value).getDefiningOp())->getResult(0) : value;
}

/// Whether only counters end the loop, and their ranges are known before `outermost`.
bool isCounted(scf::WhileOp loop, scf::WhileOp outermost) {
  Limits limits = limitsOf(loop);
  return limits.areAll && !limits.each.empty() && llvm::all_of(limits.each, [&](const Limits::Limit& each) {
           return strideOf(loop, each.variable) * (each.isUpper ? 1 : -1) > 0 &&
                  isSigned(dtypeOf(each.limit)) && isAtHand(each.limit, outermost) &&
                  isAtHand(loop.getInits()[each.variable], outermost);
         });
}

/// The loops around the op, outer ones first. Empty unless it runs once at each step of each.
SmallVector<scf::WhileOp> countedLoopsAround(Operation* op, scf::WhileOp outermost) {
  SmallVector<scf::WhileOp> loops;
  for (; op != outermost; op = op->getParentOp()) {
    auto loop = dyn_cast<scf::WhileOp>(op->getParentOp());
    if (!loop || op->getBlock() != loop.getAfterBody() || !isCounted(loop, outermost))
      return {};
    loops.insert(loops.begin(), loop);
  }
  return loops;
}

void reserve(Operation* op, ArrayRef<scf::WhileOp> loops) {
  SizeBuilder before(loops[0]), in(op);
  Value runs = before.size(1), run = in.size(0);
  for (scf::WhileOp loop : loops) {
    Value steps, step;
    for (auto [variable, limit, isUpper] : limitsOf(loop).each) {
      Value first = before.asSize(fetch(before, loop.getInits()[variable]));
      int64_t stride = strideOf(loop, variable);
      Value own = before.stepsBetween(first, before.asSize(fetch(before, limit)), stride);
      steps = steps ? before.binary(Op::Minimum, steps, own) : own;
      step = step ? step : in.stepsBetween(first, in.asSize(loop.getAfterArguments()[variable]), stride);
    }
    steps = before.binary(Op::Maximum, steps, before.size(0));
    runs = before.times(steps, runs);
    run = in.add(in.times(run, steps), step);
  }
  Value samples = before.reduced(Op::Prod, before.asSize(fetch(before, op->getOperand(0))), 1);
  Operation* stock = createTf(before, op->getLoc(), Op::ReserveDraws,
                              {before.typeOf(DType::UInt64, {1}), before.typeOf(DType::UInt64, {2}),
                               before.typeOf(DType::Int64, Shape())},
                              {samples, runs},
                              {{"seed", before.getI64IntegerAttr(intAttribute(op, "seed"))},
                               {"seed2", before.getI64IntegerAttr(intAttribute(op, "seed2"))},
                               {tf::kStateful, before.getUnitAttr()}});

  SmallVector<Value> operands{op->getOperand(0), stock->getResult(0),
                              in.skipped(stock->getResult(1), in.times(run, stock->getResult(2))),
                              in.integer(runtime::kPhiloxAlgorithm)};
  llvm::append_range(operands, op->getOperands().drop_front());
  Operation* twin = in.inPlaceOf(
      op, traitsOf(op).stateless, operands,
      {in.typeOf("dtype", dtypeOf(op->getResult(0))), {kStandsFor, op->getName().getIdentifier()}});
  op->replaceAllUsesWith(twin);
  op->erase();
}

void restore(Operation* twin) {
  Operation* stock = twin->getOperand(1).getDefiningOp();
  auto branch = cast<scf::IfOp>(stock->getBlock()->findAncestorOpInBlock(*twin));
  OpBuilder builder = OpBuilder::atBlockBegin(branch.elseBlock());
  createTf(builder, stock->getLoc(), Op::ReturnDraws, {}, stock->getOperands(), stock->getAttrs())
      ->insertOperands(stock->getNumOperands(), stock->getResult(1));

  SmallVector<Value> operands(twin->getOperands());
  operands.erase(operands.begin() + 1, operands.begin() + 4);
  NamedAttrList attributes(stock->getAttrs());
  attributes.set("dtype", twin->getAttr("dtype"));
  builder.setInsertionPoint(twin);
  twin->replaceAllUsesWith(builder.create(twin->getLoc(), twin->getAttrOfType<StringAttr>(kStandsFor),
                                          operands, twin->getResultTypes(), attributes));
  twin->erase();
}

} // namespace

void reserveDraws(scf::WhileOp loop) {
  for (Operation* op :
       opsWhere(loop, [](Operation* each) { return traitsOf(each).stateless != Op::Unknown; }))
    if (SmallVector<scf::WhileOp> loops = countedLoopsAround(op, loop);
        !loops.empty() && sizeOf(dtypeOf(op->getResult(0))) >= 4 && shapeOf(op->getOperand(0)).rank() == 1 &&
        isAtHand(op->getOperand(0), loop))
      reserve(op, loops);
}

void restoreDrawsInFallbacks(func::FuncOp function) {
  for (Operation* twin : opsWhere(function, [](Operation* op) {
         return op->hasAttr(kStandsFor) && !op->getParentOfType<spool::ParallelOp>();
       }))
    restore(twin);
}

} // namespace tensorspool
