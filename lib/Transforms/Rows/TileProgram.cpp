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

} // namespace

TileProgram::TileProgram(ArrayRef<Split> splits, Place place)
    : span_(*splits[0].rows->span), place_(place), before_(span_.ops.back()), in_(span_.ops.back()) {
  Value tiles = before_.size(1);
  for (auto [rows, tiling] : splits) {
    Value count = rows->count < 0 ? nullptr : before_.size(rows->count);
    for (auto [use, axis] : rows->cuts)
      if (!count && span_.isInput(use->get()))
        count = before_.dim(use->get(), axis);
    if (!count)
      throw Obstacle{nullptr, "the number of its rows is not known when it starts"};
    axes_.push_back({*rows, tiling.rows, count, before_.divideUp(count, tiling.rows)});
    tiles = before_.times(axes_.back().tiles, tiles);
    speculates |= rows->count < 0;
  }

  Value tile = in_.createBlock(&body_, {}, in_.typeOf(DType::Int64, Shape()), in_.location)->getArgument(0);
  for (Axis& axis : llvm::reverse(axes_)) {
    axis.tile = tile;
    if (&axis != axes_.begin()) {
      tile = in_.binary(Op::TruncateDiv, tile, axis.tiles);
      axis.tile = in_.binary(Op::Sub, axis.tile, in_.times(tile, axis.tiles));
    }
    axis.first = in_.times(axis.tile, axis.tileRows);
    axis.size = in_.size(axis.tileRows);
    if (axis.tileRows > 1 && (axis.rows.count < 0 || axis.rows.count % axis.tileRows != 0))
      axis.size = in_.binary(Op::Minimum, axis.size, in_.binary(Op::Sub, axis.count, axis.first));
  }
  cutInputs();
  for (Operation* op : span_.ops)
    copy(op);
  for (Value output : span_.outputs())
    if (!outputs_.contains(output))
      storeOutput(output);
  spool::YieldOp::create(in_, in_.location, ValueRange());

  const Tiling& tiling = splits[0].tiling;
  region =
      spool::ParallelOp::create(before_, splits[0].rows->seed.getLoc(), before_.typeOf(DType::Bool, Shape()),
                                ValueRange(buffers_).getTypes(), tiles, buffers_, tiling.lanes,
                                std::max<int64_t>(tiling.lanes, 2), tiling.cycles);
  region.getRegion().takeBody(body_);
}

void TileProgram::cutInputs() {
  for (const Axis& axis : axes_) {
    DenseMap<std::pair<Value, int>, Value> parts;
    for (auto [use, position] : axis.rows.cuts) {
      Value whole = cuts_.lookup_or(use, use->get()), &part = parts[{whole, position}];
      if (!part) {
        if (whole == use->get() && !span_.isInput(whole))
          whole = in_.clone(*whole.getDefiningOp())->getResult(0);
        speculates |= shapeOf(whole)[position] < 0;
        require(in_.compare(Op::Equal, in_.dim(whole, position), axis.count), use->getOwner());
        part = in_.cut(whole, position, axis.first, axis.size);
      }
      cuts_[use] = part;
    }
  }
}

const TileProgram::Axis* TileProgram::axisAt(Value value, int position) const {
  const Axis* found =
      llvm::find_if(axes_, [&](const Axis& axis) { return axis.rows.axisOf(value) == position; });
  return found == axes_.end() ? nullptr : found;
}

const TileProgram::Axis* TileProgram::axisOfFactor(Operation* op, int factor) const {
  const Axis* found =
      llvm::find_if(axes_, [&](const Axis& axis) { return axis.rows.factorOf(op) == factor; });
  return found == axes_.end() ? nullptr : found;
}

bool TileProgram::hasRows(Value value) const {
  return llvm::any_of(axes_, [&](const Axis& axis) { return axis.rows.axisOf(value); });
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
  require(rank == 0 ? conditions : in_.reduced(Op::All, conditions, rank), op);
}

Type TileProgram::tileType(Value value) {
  if (const ListFamily* family = span_.familyOf(value))
    return family->isTape ? in_.typeOf(DType::Int64, Shape()) : in_.typeOf(DType::Int32, {2});
  if (!isa<RankedTensorType>(value.getType()) || holdsObjects(dtypeOf(value)))
    return value.getType();
  Shape shape = settledShape(value);
  for (const Axis& axis : axes_)
    if (std::optional<int> position = axis.rows.axisOf(value))
      shape[*position] = SizeBuilder::known(axis.size).value_or(-1);
  return in_.typeOf(dtypeOf(value), shape);
}

Value TileProgram::operand(OpOperand& use, AxisTest joinsPartial) {
  Value old = use.get(), value = cuts_.lookup(&use);
  value = value ? value : span_.isInput(old) ? old : copies_.at(old);
  for (const Axis& axis : axes_) {
    if (!joinsPartial || !joinsPartial(axis.rows) || axis.rows.isPartial(old) ||
        (constantOf(old) && isZero(old)))
      continue;
    Value zero = createConstant(in_, in_.location, runtime::Tensor::zeros(dtypeOf(value), {}));
    Value term = in_.select(in_.compare(Op::Equal, axis.tile, in_.size(0)), value, zero);
    term.setType(value.getType());
    value = term;
  }
  return value;
}

Value TileProgram::operandFor(Value target, OpOperand& use) {
  return operand(use, [&](const Rows& rows) { return rows.isPartial(target); });
}

SmallVector<Value> TileProgram::wholeDims(Value value) {
  return llvm::map_to_vector(llvm::seq(shapeOf(value).rank()), [&](int position) {
    const Axis* axis = axisAt(value, position);
    return axis ? axis->count : in_.dim(copies_.at(value), position);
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
  else if (is(op, Op::Shape, Op::Size) && hasRows(op->getOperand(0)) && !constantOf(op->getOperand(0)))
    copyShape(op);
  else if (is(op, Op::Assert, Op::CheckNumerics))
    copyCheck(op);
  else if (is(op, Op::Range) && axisOfFactor(op, 0))
    copyRange(op, *axisOfFactor(op, 0));
  else
    copyPlain(op);
}

void TileProgram::copyRegions(Operation* op) {
  auto carried = [&](MutableArrayRef<OpOperand> uses) {
    return llvm::map_to_vector(llvm::zip(uses, op->getResults()),
                               [&](auto pair) { return operandFor(std::get<1>(pair), std::get<0>(pair)); });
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

void TileProgram::copyRange(Operation* op, const Axis& axis) {
  Value start = in_.asSize(operand(op->getOpOperand(0))), first = in_.add(start, axis.first);
  require(in_.compare(Op::Equal, in_.asSize(operand(op->getOpOperand(1))), in_.add(start, axis.count)), op);
  speculates |= shapeOf(op->getResult(0))[0] < 0;
  Value steps = in_.exact(Op::Range, DType::Int32, SizeBuilder::knownShape(axis.size),
                          {in_.integer(0), in_.as(DType::Int32, axis.size), in_.integer(1)},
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

Value TileProgram::tileSizes(Operation* op, const AxisRule& rule) {
  Value sizes = operand(op->getOpOperand(*rule.sizes));
  Shape result = shapeOf(op->getResult(0));
  if (shapeOf(sizes) != Shape{result.rank()})
    throw Obstacle{op, "has a value of unknown rank"};
  auto changed = llvm::filter_to_vector(llvm::seq(result.rank()), [&](int each) {
    return axisOfFactor(op, each) && !(rule.sizesRepeat && llvm::is_contained(rule.operands[0], each));
  });
  if (changed.empty())
    return sizes;
  auto entries = llvm::map_to_vector(llvm::seq(result.rank()), [&](int each) {
    return result[each] >= 0 && !rule.sizesRepeat ? in_.size(result[each])
                                                  : in_.asSize(in_.entry(sizes, each));
  });
  for (int position : changed) {
    const Axis* axis = axisOfFactor(op, position);
    Value isWhole = in_.compare(Op::Equal, entries[position], axis->count);
    if (is(op, Op::Reshape, Op::Slice))
      isWhole = in_.either(isWhole, in_.compare(Op::Equal, entries[position], in_.size(-1)));
    speculates |= !SizeBuilder::known(isWhole);
    require(isWhole, op);
    entries[position] = axis->size;
  }
  return in_.vector(entries, dtypeOf(sizes));
}

/// The terms of a sum times infinity, or over zero, may add up to NaN where the sum itself would not give
/// that.
void TileProgram::requireFiniteScale(Operation* op, const Rows& rows) {
  Value scale = operand(op->getOpOperand(rows.isPartial(op->getOperand(0))));
  Shape shape = shapeOf(scale);
  Value zero = createConstant(in_, in_.location, runtime::Tensor::zeros(dtypeOf(scale), {}));
  Value isBad = is(op, Op::RealDiv) ? in_.compare(Op::Equal, scale, zero)
                                    : in_.exact(Op::IsInf, DType::Bool, shape, scale);
  requireAll(in_.exact(Op::LogicalNot, DType::Bool, shape, isBad), op);
}

void TileProgram::copyPlain(Operation* op) {
  bool isCut = llvm::any_of(axes_, [&](const Axis& axis) { return axis.rows.factorOf(op); });
  if (isCut && traitsOf(op).axes == Axes::Draws) {
    copies_[op->getResult(0)] = draws(op);
    return;
  }
  auto takesPartial = [&](const Rows& rows) {
    return !rows.factorOf(op) && op->getNumResults() > 0 && rows.isPartial(op->getResult(0));
  };
  for (const Axis& axis : axes_)
    if (takesPartial(axis.rows) && is(op, Op::Mul, Op::RealDiv, Trait::ScalesSecond) &&
        isFloating(dtypeOf(op->getResult(0))))
      requireFiniteScale(op, axis.rows);
  auto operands = llvm::map_to_vector(op->getOpOperands(), [&](OpOperand& use) {
    return operand(use, [&](const Rows& rows) {
      return takesPartial(rows) && llvm::is_contained(linearOperands(op, rows), &use);
    });
  });
  std::optional<AxisRule> rule = isCut ? axisRuleOf(op) : std::nullopt;
  if (const Axis* axis = axisOfFactor(op, 0); axis && rule->numbersRows) {
    SmallVector<Value> corner(shapeOf(operands[1])[1], in_.size(0));
    corner[0] = axis->first;
    operands[1] = in_.exact(Op::Sub, dtypeOf(operands[1]), shapeOf(operands[1]),
                            {operands[1], in_.vector(corner, dtypeOf(operands[1]))});
  }
  if (rule && rule->sizes)
    operands[*rule->sizes] = tileSizes(op, *rule);
  auto types = llvm::map_to_vector(op->getResults(), [&](Value result) { return tileType(result); });

  bool sumsRows =
      llvm::any_of(axes_, [&](const Axis& axis) { return axis.rows.factorOf(op) >= AxisRule::kReduced; });
  Operation* copy;
  if (sumsRows && is(op, Op::Mean)) {
    Value terms = in_.size(1);
    for (auto [position, factor] : llvm::enumerate(rule->operands[0]))
      if (const Axis* axis = axisOfFactor(op, factor); factor >= AxisRule::kReduced)
        terms = in_.times(axis ? axis->count : in_.dim(operands[0], position), terms);
    Value sum = createTf(in_, op->getLoc(), Op::Sum, types, operands, op->getAttrs())->getResult(0);
    copy = in_.exact(Op::RealDiv, dtypeOf(sum), shapeOf(sum), {sum, in_.as(dtypeOf(sum), terms)})
               .getDefiningOp();
  } else if (isCut && is(op, Op::Squeeze) && intsAttribute(op, "squeeze_dims").empty()) {
    // That would squeeze out a tile of one row too.
    Shape shape = shapeOf(op->getResult(0));
    auto dims = llvm::map_to_vector(llvm::seq(shape.rank()), [&](int position) {
      const Axis* axis = axisOfFactor(op, position);
      return axis ? axis->size : in_.size(shape[position]);
    });
    copy = createTf(in_, op->getLoc(), Op::Reshape, types, {operands[0], in_.vector(dims)});
  } else {
    copy = in_.create(op->getLoc(), op->getName().getIdentifier(), operands, types, op->getAttrs());
  }
  if (std::optional<int> factor = axes_.back().rows.factorOf(op);
      factor && !sumsRows && is(op, Family::Reduction)) {
    int position = llvm::find(rule->operands[0], factor) - rule->operands[0].begin();
    if (elementCount(shapeOf(op->getOperand(0)).from(position + 1)) == 1)
      copy->setAttr(spool::kInOrder, in_.getUnitAttr());
  }
  for (auto [old, result] : llvm::zip(op->getResults(), copy->getResults()))
    copies_[old] = result;
}

} // namespace tensorspool
