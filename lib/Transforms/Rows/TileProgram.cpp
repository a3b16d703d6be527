#include "TileProgram.h"

#include "tensorspool/Analysis/AxisRules.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

bool isZero(Value value) {
  return matchPattern(constantOf(value), m_AnyZeroFloat()) || matchPattern(constantOf(value), m_Zero());
}

Value reduced(SizeBuilder& builder, Op reduction, Value input, int leadingAxes) {
  return builder.exact(reduction, dtypeOf(input), shapeOf(input).from(leadingAxes),
                       {input, builder.integers(llvm::to_vector<4>(llvm::seq<int64_t>(leadingAxes)))},
                       {{"keep_dims", builder.getBoolAttr(false)}});
}

} // namespace

TileProgram::TileProgram(const Rows& rows, const Tiling& tiling)
    : rows_(rows), span_(*rows.span), tiling_(tiling), before_(span_.ops.back()), in_(span_.ops.back()) {
  for (auto [use, axis] : rows.cuts)
    if (!count_ && span_.isInput(use->get()))
      count_ = rows.count < 0 ? before_.dim(use->get(), axis) : nullptr;
  count_ = rows.count < 0 ? count_ : before_.size(rows.count);
  if (!count_)
    throw Obstacle{nullptr, "the number of its rows is not known when it starts"};
  tiles_ = before_.divideUp(count_, tiling.rows);
  speculates = rows.count < 0;

  tile_ = in_.createBlock(&body_, {}, in_.typeOf(DType::Int64, Shape()), in_.location)->getArgument(0);
  first_ = in_.times(tile_, tiling.rows);
  size_ = in_.size(tiling.rows);
  if (tiling.rows > 1 && (rows.count < 0 || rows.count % tiling.rows != 0))
    size_ = in_.binary(Op::Minimum, size_, in_.binary(Op::Sub, count_, first_));
  for (auto [use, axis] : rows.cuts) {
    Value& part = cuts_[{use->get(), axis}];
    if (part)
      continue;
    Value whole =
        span_.isInput(use->get()) ? use->get() : in_.clone(*use->get().getDefiningOp())->getResult(0);
    speculates |= shapeOf(whole)[axis] < 0;
    require(in_.compare(Op::Equal, in_.dim(whole, axis), count_), use->getOwner());
    part = in_.cut(whole, axis, first_, size_);
  }
  for (Operation* op : span_.ops)
    copy(op);
  for (Value output : span_.outputs())
    if (!outputs_.contains(output))
      storeOutput(output);
  spool::YieldOp::create(in_, in_.location, ValueRange());

  region = spool::ParallelOp::create(before_, rows.seed.getLoc(), before_.typeOf(DType::Bool, Shape()),
                                     ValueRange(buffers_).getTypes(), tiles_, buffers_, tiling.lanes,
                                     std::max<int64_t>(tiling.lanes, 2), tiling.cycles);
  region.getRegion().takeBody(body_);
}

void TileProgram::require(Value condition, Operation* op) {
  if (SizeBuilder::known(condition) == 0)
    throw Obstacle{op, "has shapes that do not fit each other"};
  if (!SizeBuilder::known(condition))
    spool::RequireOp::create(in_, op->getLoc(), condition);
}

void TileProgram::requireAll(Value conditions, Operation* op) {
  int rank = shapeOf(conditions).rank();
  if (rank < 0)
    throw Obstacle{op, "has a value of unknown rank"};
  require(rank == 0 ? conditions : reduced(in_, Op::All, conditions, rank), op);
}

Type TileProgram::tileType(Value value) {
  if (const ListFamily* family = span_.familyOf(value))
    return family->isTape ? in_.typeOf(DType::Int64, Shape()) : in_.typeOf(DType::Int32, {2});
  if (!isa<RankedTensorType>(value.getType()) || holdsObjects(dtypeOf(value)))
    return value.getType();
  Shape shape = settledShape(value);
  if (std::optional<int> axis = rows_.axisOf(value))
    shape[*axis] = SizeBuilder::known(size_).value_or(-1);
  return in_.typeOf(dtypeOf(value), shape);
}

Value TileProgram::operand(OpOperand& use, bool joinsPartial) {
  Value old = use.get();
  if (std::optional<int> axis = rows_.axisOf(use))
    return cuts_.at({old, *axis});
  Value value = span_.isInput(old) ? old : copies_.at(old);
  if (!joinsPartial || rows_.isPartial(old) || (constantOf(old) && isZero(old)))
    return value;
  Value zero = createConstant(in_, in_.location, runtime::Tensor::zeros(dtypeOf(value), {}));
  Value term = in_.select(in_.compare(Op::Equal, tile_, in_.size(0)), value, zero);
  term.setType(value.getType());
  return term;
}

SmallVector<Value> TileProgram::wholeDims(Value value) {
  return llvm::map_to_vector(llvm::seq(shapeOf(value).rank()), [&](int axis) {
    return axis == rows_.axisOf(value) ? count_ : in_.dim(copies_.at(value), axis);
  });
}

void TileProgram::copyBlock(Block& block) {
  for (Operation& op : block.without_terminator())
    copy(&op);
}

void TileProgram::copy(Operation* op) {
  auto isList = [&](Value value) { return span_.familyOf(value) != nullptr; };
  if (op->getNumRegions() > 0)
    copyRegions(op);
  else if (llvm::any_of(op->getOperands(), isList) || llvm::any_of(op->getResults(), isList))
    copyListOp(op);
  else if (is(op, Op::Shape, Op::Size) && rows_.axisOf(op->getOperand(0)) && !constantOf(op->getOperand(0)))
    copyShape(op);
  else if (is(op, Op::Assert, Op::CheckNumerics))
    copyCheck(op);
  else if (is(op, Op::Range) && rows_.factors.contains(op))
    copyRange(op);
  else
    copyPlain(op);
}

void TileProgram::copyRegions(Operation* op) {
  auto carried = [&](MutableArrayRef<OpOperand> uses) {
    return llvm::map_to_vector(llvm::zip(uses, op->getResults()), [&](auto pair) {
      return operand(std::get<0>(pair), rows_.isPartial(std::get<1>(pair)));
    });
  };
  if (op->hasAttr(spool::kRareElse)) {
    auto branch = cast<scf::IfOp>(op);
    speculates = true;
    require(operand(branch.getCondition().getDefiningOp()->getOpOperand(0)), op);
    copyBlock(*branch.thenBlock());
    for (auto [old, value] : llvm::zip(op->getResults(), carried(branch.thenYield()->getOpOperands())))
      copies_[old] = value;
    return;
  }
  auto operands =
      isa<scf::WhileOp>(op) ? carried(op->getOpOperands()) : SmallVector{operand(op->getOpOperand(0))};
  auto types = llvm::map_to_vector(op->getResults(), [&](Value result) { return tileType(result); });
  for (auto [first, type] : llvm::zip(operands, isa<scf::WhileOp>(op) ? ArrayRef(types) : ArrayRef<Type>()))
    first = ensured(first, tf::shapeOf(cast<TensorType>(type)));
  OperationState state(op->getLoc(), op->getName(), operands, types, op->getAttrDictionary().getValue());
  for (size_t count = op->getNumRegions(); count > 0; --count)
    state.addRegion();
  Operation* copy = in_.create(state);
  for (auto [region, target] : llvm::zip(op->getRegions(), copy->getRegions())) {
    Block *block = &region.front(), *copied = in_.createBlock(&target);
    for (BlockArgument variable : block->getArguments())
      copies_[variable] = copied->addArgument(types[variable.getArgNumber()], variable.getLoc());
    copyBlock(*block);
    Operation* end = block->getTerminator();
    if (isa<scf::ConditionOp>(end))
      scf::ConditionOp::create(in_, end->getLoc(), operand(end->getOpOperand(0)), copied->getArguments());
    else
      scf::YieldOp::create(in_, end->getLoc(), carried(end->getOpOperands()));
  }
  in_.setInsertionPointAfter(copy);
  for (auto [old, result] : llvm::zip(op->getResults(), copy->getResults()))
    copies_[old] = result;
}

Value TileProgram::ensured(Value value, const Shape& shape) {
  if (!shape.hasRank() || merge(shapeOf(value), shape) == shapeOf(value))
    return value;
  return in_.exact(
      Op::EnsureShape, dtypeOf(value), shape, value,
      {NamedAttribute("shape", tf::ShapeAttr::get(in_.getContext(), llvm::to_vector(shape), false))});
}

void TileProgram::copyCheck(Operation* op) {
  Value checked = operand(op->getOpOperand(0));
  if (is(op, Op::CheckNumerics)) {
    copies_[op->getResult(0)] = checked;
    return requireAll(in_.exact(Op::IsFinite, DType::Bool, shapeOf(checked), checked), op);
  }
  if (shapeOf(checked).rank() != 0 || dtypeOf(checked) != DType::Bool)
    throw Obstacle{op, "is stateful, so it must run once for the whole batch"};
  spool::RequireOp::create(in_, op->getLoc(), checked);
}

void TileProgram::copyRange(Operation* op) {
  Value start = in_.asSize(operand(op->getOpOperand(0))), first = in_.add(start, first_);
  require(in_.compare(Op::Equal, in_.asSize(operand(op->getOpOperand(1))), in_.add(start, count_)), op);
  speculates |= shapeOf(op->getResult(0))[0] < 0;
  Value steps = in_.exact(Op::Range, DType::Int32, SizeBuilder::knownShape(size_),
                          {in_.integer(0), in_.as(DType::Int32, size_), in_.integer(1)},
                          in_.typeOf("Tidx", DType::Int32));
  copies_[op->getResult(0)] =
      in_.exact(Op::AddV2, DType::Int32, shapeOf(steps), {steps, in_.as(DType::Int32, first)});
}

void TileProgram::copyShape(Operation* op) {
  SmallVector<Value> dims = wholeDims(op->getOperand(0));
  DType dtype = dtypeOf(op->getResult(0));
  if (is(op, Op::Size))
    dims = {llvm::accumulate(dims, in_.size(1), [&](Value a, Value b) { return in_.binary(Op::Mul, a, b); })};
  for (Value dim : dims)
    require(in_.compare(Op::LessEqual, dim, in_.size(dtype == DType::Int32 ? INT32_MAX : INT64_MAX)), op);
  copies_[op->getResult(0)] = is(op, Op::Size) ? in_.as(dtype, dims[0]) : in_.vector(dims, dtype);
}

Value TileProgram::tileSizes(Operation* op, const AxisRule& rule, int axis) {
  Value sizes = operand(op->getOpOperand(*rule.sizes));
  Shape result = shapeOf(op->getResult(0));
  if (shapeOf(sizes) != Shape{result.rank()})
    throw Obstacle{op, "has a value of unknown rank"};
  if (rule.sizesRepeat && llvm::is_contained(rule.operands[0], axis))
    return sizes;
  auto entries = llvm::map_to_vector(llvm::seq(result.rank()), [&](int each) {
    return result[each] >= 0 && !rule.sizesRepeat ? in_.size(result[each])
                                                  : in_.asSize(in_.entry(sizes, each));
  });
  Value isWhole = in_.compare(Op::Equal, entries[axis], count_);
  if (is(op, Op::Reshape, Op::Slice))
    isWhole = in_.either(isWhole, in_.compare(Op::Equal, entries[axis], in_.size(-1)));
  speculates |= !SizeBuilder::known(isWhole);
  require(isWhole, op);
  entries[axis] = size_;
  return in_.vector(entries, dtypeOf(sizes));
}

/// The terms of a sum times infinity, or over zero, may add up to NaN where the sum itself would not give
/// that.
void TileProgram::requireFiniteScale(Operation* op) {
  Value scale = operand(op->getOpOperand(rows_.isPartial(op->getOperand(0))));
  Shape shape = shapeOf(scale);
  Value zero = createConstant(in_, in_.location, runtime::Tensor::zeros(dtypeOf(scale), {}));
  Value isBad =
      is(op, Op::Mul) ? in_.exact(Op::IsInf, DType::Bool, shape, scale) : in_.compare(Op::Equal, scale, zero);
  requireAll(in_.exact(Op::LogicalNot, DType::Bool, shape, isBad), op);
}

void TileProgram::copyPlain(Operation* op) {
  auto found = rows_.factors.find(op);
  int factor = found == rows_.factors.end() ? AxisRule::kMixed : found->second;
  bool hasRows = factor != AxisRule::kMixed, sumsRows = factor >= AxisRule::kReduced;
  if (hasRows && traitsOf(op).axes == Axes::Draws) {
    copies_[op->getResult(0)] = draws(op, factor);
    return;
  }
  bool isPartial = !hasRows && op->getNumResults() > 0 && rows_.isPartial(op->getResult(0));
  SmallVector<OpOperand*> terms = isPartial ? linearOperands(op, rows_) : SmallVector<OpOperand*>();
  if (isPartial && is(op, Op::Mul, Op::RealDiv) && isFloating(dtypeOf(op->getResult(0))))
    requireFiniteScale(op);
  auto operands = llvm::map_to_vector(
      op->getOpOperands(), [&](OpOperand& use) { return operand(use, llvm::is_contained(terms, &use)); });
  std::optional<AxisRule> rule = hasRows ? axisRuleOf(op) : std::nullopt;
  if (rule && rule->numbersRows && factor == 0) {
    SmallVector<Value> corner(shapeOf(operands[1])[1], in_.size(0));
    corner[0] = first_;
    operands[1] = in_.exact(Op::Sub, dtypeOf(operands[1]), shapeOf(operands[1]),
                            {operands[1], in_.vector(corner, dtypeOf(operands[1]))});
  }
  if (rule && rule->sizes)
    operands[*rule->sizes] = tileSizes(op, *rule, factor);
  auto types = llvm::map_to_vector(op->getResults(), [&](Value result) { return tileType(result); });

  Operation* copy;
  if (sumsRows && is(op, Op::Mean)) {
    Value terms = in_.size(1);
    for (auto [axis, each] : llvm::enumerate(rule->operands[0]))
      if (each >= AxisRule::kReduced)
        terms = in_.binary(Op::Mul, terms, each == factor ? count_ : in_.dim(operands[0], axis));
    Value sum = createTf(in_, op->getLoc(), Op::Sum, types, operands, op->getAttrs())->getResult(0);
    copy = in_.exact(Op::RealDiv, dtypeOf(sum), shapeOf(sum), {sum, in_.as(dtypeOf(sum), terms)})
               .getDefiningOp();
  } else if (hasRows && is(op, Op::Squeeze) && intsAttribute(op, "squeeze_dims").empty()) {
    // That would squeeze out a tile of one row too.
    Shape shape = shapeOf(op->getResult(0));
    auto dims = llvm::map_to_vector(llvm::seq(shape.rank()),
                                    [&](int axis) { return axis == factor ? size_ : in_.size(shape[axis]); });
    copy = createTf(in_, op->getLoc(), Op::Reshape, types, {operands[0], in_.vector(dims)});
  } else {
    copy = in_.create(op->getLoc(), op->getName().getIdentifier(), operands, types, op->getAttrs());
  }
  if (hasRows && !sumsRows && is(op, Family::Reduction)) {
    int axis = llvm::find(rule->operands[0], factor) - rule->operands[0].begin();
    if (elementCount(shapeOf(op->getOperand(0)).from(axis + 1)) == 1)
      copy->setAttr(spool::kInOrder, in_.getUnitAttr());
  }
  for (auto [old, result] : llvm::zip(op->getResults(), copy->getResults()))
    copies_[old] = result;
}

Value TileProgram::addOutput(DType dtype, ArrayRef<Value> dims) {
  Value buffer = buffers_.emplace_back(before_.buffer(dtype, dims));
  return body_.addArgument(buffer.getType(), buffer.getLoc());
}

void TileProgram::storeOnce(Value value, ArrayRef<Value> dims) {
  Value buffer = addOutput(dtypeOf(value), dims);
  scf::IfOp branch = spool::createBranch(in_, in_.location, in_.compare(Op::Equal, tile_, in_.size(0)), {});
  for (Block* block : {branch.elseBlock(), branch.thenBlock()}) {
    in_.setInsertionPointToStart(block);
    in_.setInsertionPoint(scf::YieldOp::create(in_, in_.location));
  }
  spool::StoreOp::create(in_, in_.location, buffer, value, nullptr);
  in_.setInsertionPointAfter(branch);
}

void TileProgram::storeOutput(Value value) {
  if (!isa<RankedTensorType>(value.getType()) || holdsObjects(dtypeOf(value)))
    throw Obstacle{value.getDefiningOp(), "gives a result that is not numbers of a known rank"};
  // An array that has grown is stored with all its room, and cut short afterwards.
  const ListFamily* grown =
      grownLengths_.contains(value) ? span_.familyOf(value.getDefiningOp()->getOperand(0)) : nullptr;
  auto dims = llvm::map_to_vector(llvm::seq(shapeOf(value).rank()), [&](int axis) {
    return grown && axis == 0 ? capacityOf(*grown) : earlyDim(value, axis);
  });
  if (llvm::is_contained(dims, nullptr))
    throw Obstacle{value.getDefiningOp(), "gives a result whose size is not known in advance"};
  speculates |= !settledShape(value).isFull();
  outputs_[value] = buffers_.size();
  Value computed = grown ? slots_.at(grown).buffer : copies_.at(value);
  if (std::optional<int> axis = rows_.axisOf(value)) {
    spool::StoreOp::create(in_, in_.location, in_.cut(addOutput(dtypeOf(value), dims), *axis, first_, size_),
                           computed, nullptr);
  } else if (rows_.isPartial(value) || rows_.longest.contains(value)) {
    dims.insert(dims.begin(), tiles_);
    spool::StoreOp::create(in_, in_.location, addOutput(dtypeOf(value), dims), computed, tile_);
  } else {
    storeOnce(computed, dims);
  }
}

Value TileProgram::resultFor(Value output, SizeBuilder& builder) const {
  Value result = region->getResult(1 + outputs_.at(output));
  if (rows_.isPartial(output) || rows_.longest.contains(output))
    result = reduced(builder, rows_.isPartial(output) ? Op::Sum : Op::Max, result, 1);
  auto length = grownLengths_.find(output);
  if (length == grownLengths_.end())
    return result;
  Shape shape = shapeOf(result);
  SmallVector<Value> sizes(shape.rank(), builder.size(-1));
  sizes[0] = region->getResult(1 + length->second);
  shape[0] = -1;
  return builder.exact(
      Op::Slice, dtypeOf(result), shape,
      {result, builder.integers(Integers(shape.rank()), DType::Int64), builder.vector(sizes)});
}

} // namespace tensorspool
