// The results of a span. Each tile fills its own rows of an output, or its own term of a sum over rows.
#include "TileProgram.h"

namespace tensorspool {

using namespace mlir;

namespace {

bool hasTermForEachTile(const Rows& rows, Value value) {
  return rows.isPartial(value) || rows.longest.contains(value);
}

} // namespace

Value TileProgram::addOutput(runtime::DType dtype, ArrayRef<Value> dims) {
  Value buffer = buffers_.emplace_back(before_.buffer(dtype, dims));
  return body_.addArgument(buffer.getType(), buffer.getLoc());
}

Value TileProgram::ownPart(Value buffer, Value value, int leading) {
  for (const Axis& axis : axes_)
    if (std::optional<int> position = axis.rows.axisOf(value))
      buffer = in_.cut(buffer, leading + *position, axis.first, axis.size);
  return buffer;
}

void TileProgram::storeOnce(AxisTest isShared, Value buffer, Value item, Value index) {
  Value isFirst = in_.truth(true);
  for (const Axis& axis : axes_)
    if (isShared(axis.rows) && SizeBuilder::known(axis.tiles) != 1)
      isFirst = in_.both(isFirst, in_.compare(Op::Equal, axis.tile, in_.size(0)));
  OpBuilder::InsertionGuard restore(in_);
  if (!SizeBuilder::known(isFirst)) {
    scf::IfOp branch = spool::createBranch(in_, in_.location, isFirst, {});
    for (Block* block : {branch.elseBlock(), branch.thenBlock()}) {
      in_.setInsertionPointToStart(block);
      in_.setInsertionPoint(scf::YieldOp::create(in_, in_.location));
    }
  }
  spool::StoreOp::create(in_, in_.location, buffer, item, index);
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

  Value terms, term;
  for (const Axis& axis : axes_)
    if (hasTermForEachTile(axis.rows, value)) {
      terms = terms ? before_.times(terms, axis.tiles) : axis.tiles;
      term = term ? in_.add(in_.times(term, axis.tiles), axis.tile) : axis.tile;
    }
  if (terms)
    dims.insert(dims.begin(), terms);
  storeOnce([&](const Rows& rows) { return !rows.axisOf(value) && !hasTermForEachTile(rows, value); },
            ownPart(addOutput(dtypeOf(value), dims), value, terms != nullptr),
            grown ? slots_.at(grown).buffer : copies_.at(value), term);
}

Value TileProgram::resultFor(Value output, SizeBuilder& builder) const {
  Value result = region->getResult(1 + outputs_.at(output));
  const Axis* axis =
      llvm::find_if(axes_, [&](const Axis& each) { return hasTermForEachTile(each.rows, output); });
  if (axis != axes_.end())
    result = builder.reduced(axis->rows.isPartial(output) ? Op::Sum : Op::Max, result, 1);
  auto length = grownLengths_.find(output);
  return length == grownLengths_.end()
             ? result
             : builder.cut(result, 0, builder.size(0), region->getResult(1 + length->second));
}

} // namespace tensorspool
