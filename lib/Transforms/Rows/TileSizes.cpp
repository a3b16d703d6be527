// Outputs and a tile's own memory are allocated before the region starts, so their sizes must be known by
// then. Each is checked where it is used, so a wrong one only makes the region fail.
#include "TileProgram.h"

#include "tensorspool/Analysis/AxisRules.h"
#include "tensorspool/Analysis/Loops.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// A loop that may end early gets room for all its steps only if they are no more than this.
constexpr int64_t kMostSpareSteps = 1 << 14;

} // namespace

Value TileProgram::earlyScalar(Value value) {
  if (shapeOf(value).rank() != 0 || !isSigned(dtypeOf(value)))
    return nullptr;
  if (std::optional<int64_t> constant = SizeBuilder::known(value))
    return before_.size(*constant);
  if (span_.isInput(value))
    return before_.asSize(value);
  Operation* op = value.getDefiningOp();
  const ListFamily* family = is(op, Op::TensorListLength) ? span_.familyOf(op->getOperand(0)) : nullptr;
  return family && !family->grows && !family->isTape ? earlyLength(*family) : nullptr;
}

Value TileProgram::earlyDim(Value tensor, int axis) {
  if (shapeOf(tensor).rank() <= axis)
    return nullptr;
  if (axis == rows_.axisOf(tensor))
    return count_;
  if (shapeOf(tensor)[axis] >= 0 || span_.isInput(tensor))
    return before_.dim(tensor, axis);
  auto result = dyn_cast<OpResult>(tensor);
  Operation* op = tensor.getDefiningOp();
  if (op && op->hasAttr(spool::kRareElse))
    return earlyDim(usesCarriedInto(op, result.getResultNumber())[0]->get(), axis);
  if (is(op, Op::TensorListStack))
    return axis == 0 && !span_.familyOf(op->getOperand(0))->grows
               ? capacityOf(*span_.familyOf(op->getOperand(0)))
               : nullptr;
  std::optional<AxisRule> rule = op ? axisRuleOf(op) : std::nullopt;
  for (size_t operand = 0; rule && !rule->sizes && operand < op->getNumOperands(); ++operand)
    if (const int* source = llvm::find(rule->operands[operand], axis);
        source != rule->operands[operand].end())
      if (Value dim = earlyDim(op->getOperand(operand), source - rule->operands[operand].begin()))
        return dim;
  return nullptr;
}

Value TileProgram::earlyLength(const ListFamily& family) {
  Operation* creator = family.creator;
  if (family.isTape)
    return before_.size(0);
  if (is(creator, Op::TensorListReserve))
    return earlyScalar(creator->getOperand(1));
  return is(creator, Op::ZerosLike) ? earlyLength(*span_.familyOf(creator->getOperand(0)))
                                    : earlyDim(creator->getOperand(0), 0);
}

Value TileProgram::mostSteps(scf::WhileOp loop) {
  Limits limits = limitsOf(loop);
  Value least;
  for (auto [variable, limit, isUpper] : limits.each) {
    int64_t stride = strideOf(loop, variable) * (isUpper ? 1 : -1);
    Value first = earlyScalar(loop.getInits()[variable]), last = earlyScalar(limit);
    limits.areAll &= first && last && stride > 0;
    if (!first || !last || stride <= 0)
      continue;
    Value steps =
        before_.divideUp(before_.binary(Op::Sub, isUpper ? last : first, isUpper ? first : last), stride);
    least = least ? before_.binary(Op::Minimum, least, steps) : steps;
  }
  if (!least || (!limits.areAll && SizeBuilder::known(least).value_or(INT64_MAX) > kMostSpareSteps))
    return nullptr;
  return before_.binary(Op::Maximum, least, before_.size(0));
}

Value TileProgram::capacityOf(const ListFamily& family) {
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
