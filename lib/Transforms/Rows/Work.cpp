#include "Work.h"

#include "tensorspool/Analysis/AxisRules.h"
#include "tensorspool/Analysis/Loops.h"

namespace tensorspool {

using namespace mlir;
using runtime::Shape;

namespace {

constexpr int64_t kLikelyDim = 64, kLikelySteps = 32;
/// From this many multiplications in a row on, gemm on a tile of several rows is faster than lanes.
constexpr int64_t kLargestProduct = 512;

bool isNumbers(Value value) {
  return isa<TensorType>(value.getType()) && dtypeOf(value) != runtime::DType::Variant;
}

/// Of a value that is a counter's last, that counter's limit.
std::optional<Integers> constantBound(Value limit) {
  auto loop = limit.getDefiningOp<scf::WhileOp>();
  SmallVector<Value> limits = loop && countsSteps(loop, cast<OpResult>(limit).getResultNumber())
                                  ? stepLimits(loop)
                                  : SmallVector<Value>();
  return constantIntegers(limits.empty() ? limit : limits[0]);
}

/// Infinite if no limit is a constant.
double mostStepsOf(scf::WhileOp loop) {
  double steps = INFINITY;
  for (auto [variable, limit, isUpper] : limitsOf(loop).each) {
    std::optional<Integers> first = constantIntegers(loop.getInits()[variable]), last = constantBound(limit);
    if (int64_t stride = strideOf(loop, variable); first && last && stride != 0)
      steps = std::min(steps, std::max(0.0, (1.0 * last->front() - first->front()) / stride));
  }
  return steps;
}

} // namespace

int64_t likelySize(const Shape& shape, std::optional<int> skipped) {
  double size = shape.hasRank() ? 1 : kLikelyDim * kLikelyDim;
  for (int axis = 0; axis < shape.rank(); ++axis)
    size *= axis == skipped ? 1 : shape[axis] < 0 ? kLikelyDim : shape[axis];
  return std::min(size, 1e15);
}

std::optional<int> Work::axisOf(OpOperand* use, Value value) const {
  return !rows_ ? std::nullopt : use && rows_->axisOf(*use) ? rows_->axisOf(*use) : rows_->axisOf(value);
}

double Work::visitsOf(Operation* op) {
  double visits = 1;
  for (; op->getBlock() != outermost_; op = op->getParentOp())
    if (auto loop = dyn_cast<scf::WhileOp>(op->getParentOp())) {
      double most = mostStepsOf(loop);
      bool isExact = most < INFINITY && limitsOf(loop).areAll;
      hasOpenLoops |= !isExact && most > kLikelySteps;
      visits *= isExact ? most : std::min<double>(most, kLikelySteps);
    }
  return visits;
}

void Work::addVariables(Operation* op) {
  int64_t all = 0;
  for (Value result : llvm::make_filter_range(op->getResults(), isNumbers)) {
    std::optional<int> axis = axisOf(nullptr, result);
    int64_t size = likelySize(settledShape(result), axis);
    // Shared scalars, such as counters, are not in vectors.
    all += rows_ && !axis && !rows_->isPartial(result) && size == 1 ? 0 : size;
    largestVariable = std::max(largestVariable, size);
    largestRow = std::max(largestRow, axis ? size : 1);
    hasDoubles |= sizeOf(dtypeOf(result)) > 4 && !isInteger(dtypeOf(result));
  }
  state = std::max(state, all);
}

double Work::costOfElement(Operation* op, int64_t size) const {
  if (!is(op, Family::Product))
    return is(op, Family::Random)                        ? 20
           : is(op, Family::Matrix)                      ? 3 * std::sqrt(size)
           : is(op, Trait::Moves, Trait::ReadsOnlyShape) ? 0.25
           : is(op, Family::Elementwise) && !is(op, Trait::Cheap, Trait::Linear, Op::Maximum, Op::Minimum)
               ? 12
               : 1;
  std::optional<AxisRule> rule = axisRuleOf(op);
  OpOperand& first = op->getOpOperand(0);
  double terms = rule ? 1 : kLikelyDim;
  for (auto [axis, factor] : llvm::enumerate(rule ? rule->operands[0] : AxisRule::Factors()))
    if (factor >= AxisRule::kReduced && axisOf(&first, first.get()) != axis)
      terms *= likelySize({shapeOf(first.get())[axis]});
  return terms;
}

void Work::addRowWork(OpOperand* use, Value value, double work) {
  perRow += work;
  Shape shape = shapeOf(value);
  int inner = shape.rank() - 1;
  while (inner > 0 && shape[inner] == 1)
    --inner;
  if (inner >= 0 && inner != axisOf(use, value))
    (shape[inner] < 0 || shape[inner] >= target_.lanes ? inWideRows : inNarrowRows) += work;
}

double Work::add(Operation* op) {
  double visits = visitsOf(op);
  if (op->getNumRegions() > 0)
    addVariables(op);
  if (tfName(op).empty() || is(op, Op::Const, Op::TensorListStack, Family::Effect) ||
      op->getNumResults() == 0)
    return visits;
  // The value whose size the work grows with.
  OpOperand* use = is(op, Trait::Stores)                       ? &op->getOpOperands().back()
                   : is(op, Family::Reduction, Family::Matrix) ? &op->getOpOperand(0)
                                                               : nullptr;
  Value value = use ? use->get() : op->getResults().back();
  if (!isNumbers(value))
    return visits;
  std::optional<int> axis = axisOf(use, value);
  int64_t size = likelySize(shapeOf(value), axis);
  double each = costOfElement(op, size);
  bool isLargeProduct = is(op, Family::Product) && size * each > kLargestProduct;
  callsKernels |=
      !is(op, Family::List) && (!target_.isInline(op) || holdsObjects(dtypeOf(value)) || isLargeProduct);
  // A larger value gets a loop.
  program += (size <= kLargestVariable ? size : 4) * std::min(each, 20.0);
  if (rows_ && !axis && !rows_->factors.contains(op)) {
    shared += visits * size * each;
    return visits;
  }
  addRowWork(use, value, visits * size * each);
  if (visits > 1 && axis)
    largestValue = std::max(largestValue, size);
  hasLargeProducts |= isLargeProduct;
  for (OpOperand& factor : op->getOpOperands().take_front(isLargeProduct ? 2 : 0))
    if (!axisOf(&factor, factor.get()))
      weights += likelySize(shapeOf(factor.get())) * sizeOf(dtypeOf(value));
  return visits;
}

} // namespace tensorspool
