// Outputs and a tile's own memory are allocated before the region starts, so their sizes must be known by
// then. Each is checked where it is used, so a wrong one only makes the region fail.
#include "TileProgram.h"

#include "tensorspool/Analysis/AxisRules.h"
#include "tensorspool/Analysis/Failures.h"
#include "tensorspool/Analysis/Loops.h"

#include <mlir/IR/IRMapping.h>

namespace tensorspool {

using namespace mlir;

namespace {

/// A loop that may end early gets room for all its steps only if they are no more than this.
constexpr int64_t kMostSpareSteps = 1 << 14;
/// A loop that only an error would end must not be rehearsed for ever.
constexpr int64_t kMostRehearsedSteps = 1 << 20;

bool isScalarArithmetic(Operation* op) {
  return isa<spool::TruthOp, scf::IfOp, scf::YieldOp>(op) ||
         (is(op, Family::Elementwise, Op::Const) && cannotFail(op) && shapeOf(op->getResult(0)).rank() == 0);
}

} // namespace

Value TileProgram::earlyScalar(Value value) {
  if (shapeOf(value).rank() != 0 || !isSigned(dtypeOf(value)))
    return nullptr;
  if (std::optional<int64_t> constant = SizeBuilder::known(value))
    return before_.size(*constant);
  if (span_.isInput(value))
    return before_.asSize(value);
  Operation* op = value.getDefiningOp();
  if (is(op, Op::StridedSlice, Op::GatherV2) && shapeOf(op->getOperand(0)).rank() == 1)
    return earlyEntry(op->getOperand(0), constantEntry(op->getOperand(1), 0).value_or(-1));
  const ListFamily* family = is(op, Op::TensorListLength) ? span_.familyOf(op->getOperand(0)) : nullptr;
  return family && !family->grows && !family->isTape ? earlyLength(*family) : nullptr;
}

Value TileProgram::earlyEntry(Value vector, int64_t position) {
  if (shapeOf(vector).rank() != 1 || position < 0 || position >= shapeOf(vector)[0])
    return nullptr;
  if (span_.isInput(vector))
    return before_.asSize(before_.entry(vector, position));
  Operation* op = vector.getDefiningOp();
  return is(op, Op::Pack)    ? earlyScalar(op->getOperand(position))
         : is(op, Op::Shape) ? earlyDim(op->getOperand(0), position)
                             : nullptr;
}

Value TileProgram::earlyDim(Value tensor, int axis) {
  if (shapeOf(tensor).rank() <= axis)
    return nullptr;
  if (const Axis* cut = axisAt(tensor, axis))
    return cut->count;
  if (span_.isInput(tensor))
    return before_.dim(tensor, axis);
  if (int64_t size = settledShape(tensor)[axis]; size >= 0)
    return before_.size(size);
  auto result = dyn_cast<OpResult>(tensor);
  Operation* op = tensor.getDefiningOp();
  if (op && (op->hasAttr(spool::kRareElse) || isa<scf::WhileOp>(op)))
    return earlyDim(usesCarriedInto(op, result.getResultNumber())[0]->get(), axis);
  if (is(op, Op::TensorListStack))
    return axis == 0 && !span_.familyOf(op->getOperand(0))->grows
               ? boundOf(*span_.familyOf(op->getOperand(0)))
               : nullptr;
  std::optional<AxisRule> rule = op ? axisRuleOf(op) : std::nullopt;
  for (size_t operand = 0; rule && !is(op, Op::Slice) && operand < op->getNumOperands(); ++operand)
    if (const int* source = llvm::find(rule->operands[operand], axis);
        source != rule->operands[operand].end())
      if (Value dim = earlyDim(op->getOperand(operand), source - rule->operands[operand].begin()))
        return dim;
  // Reshape and Slice take -1 for a size.
  bool isGiven = rule && rule->sizes && !is(op, Op::Reshape, Op::Slice) &&
                 (!rule->sizesRepeat || rule->results[0][axis] == axis);
  Value size = isGiven ? earlyEntry(op->getOperand(*rule->sizes), axis) : nullptr;
  return size ? before_.binary(Op::Maximum, size, before_.size(0)) : nullptr;
}

Value TileProgram::earlyLength(const ListFamily& family) {
  Operation* creator = family.creator;
  if (family.isTape)
    return before_.size(0);
  if (is(creator, Op::TensorListReserve))
    return earlyScalar(creator->getOperand(1));
  if (!is(creator, Op::ZerosLike))
    return earlyDim(creator->getOperand(0), 0);
  const ListFamily& model = *span_.familyOf(creator->getOperand(0));
  return model.grows ? nullptr : earlyLength(model);
}

Value TileProgram::mostSteps(scf::WhileOp loop) {
  Value& steps = mostSteps_[loop];
  steps = steps ? steps : stepsByLimits(loop);
  return steps = steps || place_ != Place::Cpu ? steps : stepsByRehearsal(loop);
}

/// Runs just the scalars that the loop's condition depends on, such as a time that all rows share.
Value TileProgram::stepsByRehearsal(scf::WhileOp loop) {
  llvm::SetVector<unsigned> variables;
  DenseSet<Operation*> needed;
  for (SmallVector<Value> pending{loop.getConditionOp().getCondition()}; !pending.empty();) {
    Value value = pending.pop_back_val();
    Operation* op = value.getDefiningOp();
    if (span_.isInput(value))
      continue;
    if (loop.isDefinedOutsideOfLoop(value))
      return nullptr;
    if (auto variable = dyn_cast<BlockArgument>(value)) {
      if (variables.insert(variable.getArgNumber()))
        pending.append(carriedInto(loop, variable.getArgNumber()));
    } else if (needed.insert(op).second) {
      if (anyOp(*op, [&](Operation* each) { return !isScalarArithmetic(each); }))
        return nullptr;
      op->walk([&](Operation* each) { llvm::append_range(pending, each->getOperands()); });
    }
  }

  auto start = llvm::map_to_vector(variables, [&](unsigned variable) {
    return spool::castTo(before_, loop.getInits()[variable], loop.getResult(variable).getType());
  });
  start.push_back(before_.size(0));
  IRMapping copies;
  auto rehearse = [&](Block& block, ValueRange current) {
    for (auto [variable, value] : llvm::zip(variables, current))
      copies.map(block.getArgument(variable), value);
    for (Operation& op : block)
      if (needed.contains(&op) && !op.hasTrait<OpTrait::IsTerminator>())
        before_.clone(op, copies);
  };
  Operation* verdict = loop.getConditionOp().getCondition().getDefiningOp<spool::TruthOp>();
  if (!verdict || dtypeOf(verdict->getOperand(0)) != runtime::DType::Bool)
    return nullptr;
  OpBuilder::InsertionGuard restore(before_);
  scf::WhileOp counting = spool::createLoop(before_, loop.getLoc(), start, [&](ValueRange current) {
    rehearse(*loop.getBeforeBody(), current);
    return before_.both(copies.lookupOrDefault(verdict->getOperand(0)),
                        before_.compare(Op::Less, current.back(), before_.size(kMostRehearsedSteps)));
  });
  rehearse(*loop.getAfterBody(), counting.getAfterArguments());
  auto next = llvm::map_to_vector(variables, [&](unsigned variable) {
    return copies.lookupOrDefault(loop.getYieldOp().getOperand(variable));
  });
  next.push_back(before_.add(counting.getAfterArguments().back(), before_.size(1)));
  scf::YieldOp::create(before_, loop.getLoc(), next);
  speculates = true;
  return counting.getResults().back();
}

Value TileProgram::stepsByLimits(scf::WhileOp loop) {
  Limits limits = limitsOf(loop);
  Value least;
  for (auto [variable, limit, isUpper] : limits.each) {
    int64_t stride = strideOf(loop, variable) * (isUpper ? 1 : -1);
    Value first = earlyScalar(loop.getInits()[variable]), last = earlyScalar(limit);
    limits.areAll &= first && last && stride > 0;
    if (!first || !last || stride <= 0)
      continue;
    Value steps = before_.stepsBetween(first, last, strideOf(loop, variable));
    least = least ? before_.binary(Op::Minimum, least, steps) : steps;
  }
  if (!least || (!limits.areAll && SizeBuilder::known(least).value_or(INT64_MAX) > kMostSpareSteps))
    return nullptr;
  return before_.binary(Op::Maximum, least, before_.size(0));
}

Value TileProgram::capacityOf(const ListFamily& family) {
  Value& capacity = capacities_[&family];
  bool isOnGpu = place_ != Place::Cpu;
  // The bound of an array that grows is only a guess.
  if (!capacity && !(isOnGpu && family.grows))
    capacity = boundOf(family);
  if (capacity || !isOnGpu)
    return capacity;
  if (!room_)
    room_ = spool::RoomOp::create(before_, before_.location,
                                  before_.typeOf(runtime::DType::Int64, runtime::Shape()));
  return capacity = room_;
}

Value TileProgram::boundOf(const ListFamily& family) {
  Value capacity = earlyLength(family);
  capacity = capacity ? before_.binary(Op::Maximum, capacity, before_.size(0)) : nullptr;
  if (!capacity || (!family.isTape && !family.grows))
    return capacity;
  // An array that grows is most often appended to, and sometimes from its second slot on.
  capacity = before_.add(capacity, before_.size(family.grows));
  for (Operation* write : family.writes) {
    Value times = before_.size(1);
    for (auto loop = write->getParentOfType<scf::WhileOp>(); loop && !loop->isAncestor(family.creator);
         loop = loop->getParentOfType<scf::WhileOp>()) {
      Value steps = mostSteps(loop);
      if (!steps)
        return nullptr;
      times = before_.binary(Op::Mul, times, steps);
    }
    capacity = before_.add(capacity, times);
  }
  if (!family.isTape)
    return capacity;
  // A push fails at the tape's own limit, if that is not negative.
  Value limit = earlyScalar(family.creator->getOperand(1));
  if (!limit)
    return nullptr;
  return before_.exact(Op::SelectV2, dtypeOf(limit), {},
                       {before_.compare(Op::Less, limit, before_.size(0)), capacity,
                        before_.binary(Op::Minimum, capacity, limit)},
                       {}, 1);
}

} // namespace tensorspool
