#include "Handles.h"
#include "tensorspool/Analysis/Hints.h"
#include "tensorspool/Dialect/Spool/SpoolDialect.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Tensor;

namespace {

/// Folding may make a constant this large out of smaller ones.
constexpr int64_t kFoldedElements = 1024;

Rule ruleFor(Operation* op) {
  static const Rules rules = [] {
    Rules all;
    addMathRules(all);
    addImageRules(all);
    addLayoutRules(all);
    addListRules(all);
    return all;
  }();
  Rule own = rules.lookup(tfName(op));
  return own ? own : ruleByTraits(op);
}

Fact factOfType(TensorType type) {
  TensorType held = tf::heldType(type);
  if (!held)
    return Fact::ofShape(tf::shapeOf(type));
  if (tf::dtypeOf(type) == DType::Resource)
    return Fact::holding({.dtype = tf::dtypeOf(held), .item = Fact::ofShape(tf::shapeOf(held))});
  return Fact::holding(
      {.dtype = tf::dtypeOf(held), .item = factOfType(held), .declaredShape = Fact::unknown()});
}

/// Runs the op's kernel, if all its operands are constants and its results are not too large.
void fold(Inference& at) {
  std::vector<Tensor> inputs;
  int64_t allowed = kFoldedElements;
  for (const Fact* operand : at.operands) {
    if (!operand->constant.hasValue())
      return;
    allowed += inputs.emplace_back(operand->constant).size();
  }
  for (auto [fact, result] : llvm::zip(at.out, at.op->getResults())) {
    // Its results are no longer than its operands, and gradients have static shapes only if it is folded.
    int64_t count = is(at.op, Op::BroadcastGradientArgs) ? 0 : elementCount(fact.shape);
    if (count < 0 || count > allowed || holdsObjects(dtypeOf(result)))
      return;
  }
  if (auto outputs = inputs.empty() ? std::nullopt : runKernel(at.op, inputs))
    for (auto [fact, output] : llvm::zip(at.out, *outputs))
      fact = Fact::ofConstant(std::move(output));
}

/// TensorFlow never compares such an op's results with the shapes that it traced, and some of those are
/// wrong. An op with state, such as an iterator's, gives what its user declared.
bool isRareHostOp(Operation* op) { return effectOf(op) == Effect::None && runsOnHost(op); }

/// Makes a constant of integers that are all known.
void completeIntegers(Fact& fact, DType dtype) {
  if (dtype != DType::Int32 && dtype != DType::Int64)
    return fact.integers.clear();
  if (std::optional<Integers> all = fact.allIntegers(); all && !all->empty() && !fact.constant.hasValue())
    fact.constant = Tensor::ofIntegers(dtype, fact.shape, *all);
}

} // namespace

FactAnalysis::FactAnalysis(func::FuncOp function)
    : handles_(std::make_shared<Handles>(function)), doubted_(opsWithDoubtedHints(function)) {
  function.walk([&](Operation* op) { stale_.insert(op); });
  for (Value argument : function.getArguments())
    widen(argument, factOfType(cast<TensorType>(argument.getType())));
  visit(function.front());
  // Left unreached, a failing op would make a constant of whatever it feeds, and its error would be lost.
  assumesSuccess_ = true;
  for (Operation* op : failing_)
    for (; op != function; op = op->getParentOp())
      stale_.insert(op);
  visit(function.front());
}

const Fact& FactAnalysis::operator[](Value value) const {
  static const Fact unreached{};
  auto found = facts_.find(value);
  return found == facts_.end() ? unreached : *found->second;
}

bool FactAnalysis::widen(Value value, const Fact& fact) {
  Fact wider = (*this)[value].join(fact);
  if (wider == (*this)[value])
    return false;
  facts_[value] = std::make_unique<Fact>(std::move(wider));
  for (Operation* user : value.getUsers())
    for (Operation* owner = value.getParentRegion()->getParentOp(); user != owner; user = user->getParentOp())
      stale_.insert(user);
  return true;
}

void FactAnalysis::visit(Block& block) {
  for (Operation& op : block.without_terminator()) {
    if (!stale_.erase(&op))
      continue;
    if (isa<scf::WhileOp>(op))
      visitLoop(&op);
    else if (op.getNumRegions() > 0)
      visitBranches(&op);
    else if (isa<spool::CastOp, spool::TruthOp, spool::BranchOp>(op))
      widen(op.getResult(0), (*this)[op.getOperand(0)]);
    else if (!tfName(&op).empty())
      visitOp(&op);
  }
}

void FactAnalysis::visitLoop(Operation* op) {
  auto loop = cast<scf::WhileOp>(op);
  auto enter = [&](ValueRange values) {
    bool changed = false;
    for (auto [index, value] : llvm::enumerate(values)) {
      Fact fact = (*this)[value];
      changed |= widen(loop.getBeforeArguments()[index], fact);
      widen(loop.getAfterArguments()[index], fact);
      widen(loop.getResult(index), fact);
    }
    return changed;
  };
  enter(loop.getInits());
  do {
    visit(*loop.getBeforeBody());
    visit(*loop.getAfterBody());
  } while (enter(loop.getYieldOp().getOperands()) || stale_.erase(op));
}

void FactAnalysis::visitBranches(Operation* op) {
  const Fact& selector = (*this)[op->getOperand(0)];
  if (!selector.reached)
    return;
  Region* taken = nullptr;
  if (selector.constant.dtype() == DType::Bool && selector.constant.rank() == 0 && isa<scf::IfOp>(op))
    taken = &op->getRegion(*selector.constant.data<bool>() ? 0 : 1);
  for (Region& region : op->getRegions()) {
    if (region.empty() || (taken && taken != &region))
      continue;
    visit(region.front());
    for (auto [result, value] : llvm::zip(op->getResults(), region.front().getTerminator()->getOperands()))
      widen(result, (*this)[value]);
  }
}

void FactAnalysis::visitOp(Operation* op) {
  if (op->getNumResults() == 0)
    return;
  if (DenseElementsAttr elements = constantOf(op->getResult(0))) {
    bool hugeSplat = elements.isSplat() && elements.size() > kFoldedElements;
    widen(op->getResult(0), hugeSplat ? Fact::ofShape(tf::shapeOf(cast<TensorType>(elements.getType())))
                                      : Fact::ofConstant(tf::toTensor(elements)));
    return;
  }
  Inference at{.op = op};
  for (Value operand : op->getOperands())
    if (!at.operands.emplace_back(&(*this)[operand])->reached)
      return;
  at.out.assign(op->getNumResults(), Fact::unknown());
  Rule rule = ruleFor(op);
  if (rule)
    rule(at);
  for (Operation* reader : handles_->visit(at))
    for (; !isa<func::FuncOp>(reader); reader = reader->getParentOp())
      stale_.insert(reader);
  for (auto [fact, result] : llvm::zip(at.out, op->getResults())) {
    if (!fact.reached && assumesSuccess_)
      fact = Fact::unknown();
    if (!fact.reached) {
      failing_.insert(op);
    } else if (!fact.shape.hasRank()) {
      runtime::Shape hint = doubted_.contains(op) ? safeHint(result, at.operands) : shapeOf(result);
      fact.shape = rule || isRareHostOp(op) ? unknownDims(hint.rank()) : hint;
    }
    completeIntegers(fact, dtypeOf(result));
  }
  if (!at.out[0].constant.hasValue())
    fold(at);
  for (auto [fact, result] : llvm::zip(at.out, op->getResults()))
    widen(result, fact);
}

} // namespace tensorspool
