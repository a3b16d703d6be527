// The lists of a tile. An array that is stacked for later ops lies in the output itself, and any other in
// memory of the tile's own, where a tape stays in the cache until the gradient reads it.
#include "TileProgram.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;
using runtime::Shape;

namespace {

Value slotsBelow(SizeBuilder& builder, Value end) {
  return builder.vector({builder.size(0), end}, DType::Int32);
}

/// The stack that only ops after the span can see the last of.
Operation* finalStack(const ListFamily& family, const Span& span) {
  const auto* found = llvm::find_if(family.ops, [&](Operation* op) {
    return is(op, Op::TensorListStack) &&
           !llvm::all_of(op->getUsers(), [&](Operation* user) { return span.contains(user); });
  });
  return found == family.ops.end() ? nullptr : *found;
}

} // namespace

SmallVector<Value> TileProgram::itemDims(const ListFamily& family, Value Axis::* rows, SizeBuilder& builder) {
  Shape shape = tf::shapeOf(family.item);
  return llvm::map_to_vector(llvm::seq(shape.rank()), [&](int axis) {
    if (const Axis* cut = axisAt(family.creator->getResult(0), axis))
      return cut->*rows;
    if (shape[axis] < 0)
      throw Obstacle{family.creator, "makes a TensorArray whose elements are not numbers of one known shape"};
    return builder.size(shape[axis]);
  });
}

Value TileProgram::checkItemShape(OpOperand& use, const ListFamily& family) {
  Value shape = operand(use), isFull = in_.truth(true);
  if (shapeOf(shape).rank() == 0 && SizeBuilder::known(shape) == -1)
    return in_.truth(false);
  if (shapeOf(shape) != Shape{family.item.getRank()})
    throw Obstacle{use.getOwner(), "has a value of unknown rank"};
  for (auto [axis, dim] : llvm::enumerate(itemDims(family, &Axis::count, in_))) {
    Value asked = in_.asSize(in_.entry(shape, axis)), isGiven = in_.compare(Op::Equal, asked, dim);
    require(in_.either(isGiven, in_.compare(Op::Equal, asked, in_.size(-1))), use.getOwner());
    isFull = in_.both(isFull, isGiven);
  }
  return isFull;
}

Value TileProgram::hasZeros(Value list) {
  const ListFamily& family = *span_.familyOf(list);
  Value isKnown = slotsOf(family).knowsShape;
  if (family.isView() || SizeBuilder::known(isKnown) == 1)
    return isKnown;
  return in_.either(isKnown, in_.compare(Op::Greater, in_.entry(copies_.at(list), 1), in_.integer(0)));
}

void TileProgram::requireZeros(OpOperand& shape, const ListFamily& family) {
  if (Value isFull = checkItemShape(shape, family); SizeBuilder::known(isFull) != 1)
    require(in_.either(isFull, hasZeros(shape.getOwner()->getOperand(0))), shape.getOwner());
}

TileProgram::Slots TileProgram::slotsOf(const ListFamily& family) {
  if (!family.isView())
    return slots_.at(&family);
  Value rows = operand(family.creator->getOpOperand(0));
  if (shapeOf(rows).rank() < 1)
    throw Obstacle{family.creator, "has a value of unknown rank"};
  Value length = in_.dim(rows, 0);
  return {rows, length, in_.compare(Op::Greater, length, in_.size(0))};
}

Value TileProgram::lengthOf(Value list) {
  const ListFamily& family = *span_.familyOf(list);
  if (family.isTape)
    return copies_.at(list);
  Value length = slotsOf(family).length;
  return family.grows ? in_.binary(Op::Maximum, length, in_.asSize(in_.entry(copies_.at(list), 1))) : length;
}

void TileProgram::makeList(Operation* op, const ListFamily& family) {
  bool unstacks = is(op, Op::TensorListFromTensor);
  Value list = op->getResult(0), knowsShape;
  if (is(op, Op::ZerosLike)) {
    knowsShape = hasZeros(op->getOperand(0));
  } else {
    knowsShape = checkItemShape(op->getOpOperand(unstacks), family);
  }
  if (family.isView())
    return;
  Value capacity = capacityOf(family);
  if (!capacity)
    throw Obstacle{op, "makes a TensorArray whose length has no bound before the loop starts"};
  Value length = firstLength(family);
  require(in_.compare(Op::GreaterEqual, length, in_.size(0)), op);
  require(in_.compare(Op::Less, capacity, in_.size(INT32_MAX)), op);
  if (capacity == room_ && SizeBuilder::known(length) != 0)
    spool::NeedRoomOp::create(in_, op->getLoc(), length);
  speculates |= family.grows && capacity != room_;

  DType dtype = tf::dtypeOf(family.item);
  bool isOwn =
      llvm::all_of(axes_, [&](const Axis& axis) { return axis.rows.axisOf(list) || axis.rows.count == 1; });
  Operation* stack =
      isOwn && op->getBlock() == span_.ops[0]->getBlock() ? finalStack(family, span_) : nullptr;
  SmallVector<Value> dims =
      stack ? itemDims(family, &Axis::count, before_) : itemDims(family, &Axis::size, in_);
  dims.insert(dims.begin(), capacity);
  if (stack)
    outputs_[stack->getResult(0)] = buffers_.size();
  Value buffer = stack ? ownPart(addOutput(dtype, dims), list, 1) : in_.buffer(dtype, dims);
  bool hasSpare = family.grows || capacity == room_;
  slots_[&family] = {buffer, length, knowsShape, hasSpare};

  copies_[list] = family.isTape ? in_.size(0) : in_.integers(spool::kEmptyInterval);
  if (unstacks) {
    spool::StoreOp::create(in_, op->getLoc(), hasSpare ? in_.cut(buffer, 0, in_.size(0), length) : buffer,
                           operandFor(list, op->getOpOperand(0)), nullptr);
    copies_[list] = slotsBelow(in_, length);
  } else if (is(op, Op::ZerosLike)) {
    require(in_.compare(Op::Equal, lengthOf(op->getOperand(0)), length), op);
  }
  if (!family.isResized)
    return;
  // With all its slots initialised, the interval says how long it is.
  if (!unstacks) {
    require(knowsShape, op);
    Value rows = in_.cut(buffer, 0, in_.size(0), length);
    spool::ClaimOp::create(in_, op->getLoc(), copies_[list].getType(), rows, copies_[list], nullptr);
    copies_[list] = slotsBelow(in_, length);
  }
  slots_[&family].length = in_.size(0);
}

Value TileProgram::firstLength(const ListFamily& family) {
  Operation* op = family.creator;
  if (Value length = earlyLength(family))
    return length;
  if (is(op, Op::ZerosLike))
    return lengthOf(op->getOperand(0));
  bool reserves = is(op, Op::TensorListReserve);
  Value source = operand(op->getOpOperand(reserves));
  if (reserves ? shapeOf(source).rank() != 0 : shapeOf(source).rank() < 1)
    throw Obstacle{op, "has a value of unknown rank"};
  return reserves ? in_.asSize(source) : in_.dim(source, 0);
}

void TileProgram::needSlot(const ListFamily& family, Value index) {
  if (capacityOf(family) != room_)
    return;
  index = in_.asSize(index);
  if (family.isTape) {
    Value limit = in_.asSize(operand(family.creator->getOpOperand(1)));
    require(in_.either(in_.compare(Op::Less, limit, in_.size(0)), in_.compare(Op::Less, index, limit)),
            family.creator);
  }
  spool::NeedRoomOp::create(in_, in_.location, in_.add(index, in_.size(1)));
}

Value TileProgram::stacked(Operation* op, const ListFamily& family) {
  Slots slots = slotsOf(family);
  Value length = lengthOf(op->getOperand(0));
  if (int64_t expected = intAttribute(op, "num_elements", -1); expected != -1)
    require(in_.compare(Op::Equal, length, in_.size(expected)), op);
  requireZeros(op->getOpOperand(1), family);
  if (family.isView())
    return slots.buffer;
  Value rows = slots.hasSpare ? in_.cut(slots.buffer, 0, in_.size(0), length) : slots.buffer;
  Value interval = copies_.at(op->getOperand(0));
  spool::ClaimOp::create(in_, op->getLoc(), interval.getType(), rows, interval, nullptr);
  if (slots.hasSpare && llvm::is_contained(span_.outputs(), op->getResult(0))) {
    grownLengths_[op->getResult(0)] = buffers_.size();
    storeOnce([](const Rows&) { return true; }, addOutput(DType::Int64, {}), length);
  }
  return rows;
}

void TileProgram::copyListOp(Operation* op) {
  if (const ListFamily* made = span_.familyOf(op->getResult(0)); made && made->creator == op)
    return makeList(op, *made);
  Value list = op->getOperand(0);
  const ListFamily& family = *span_.familyOf(list);
  Value buffer = slotsOf(family).buffer, state = copies_.lookup(list);
  Location location = op->getLoc();
  auto item = [&] { return operandFor(list, op->getOpOperands().back()); };
  auto load = [&](Value index, Value interval) {
    Type type = in_.typeOf(dtypeOf(buffer), shapeOf(buffer).from(1));
    copies_[op->getResults().back()] = spool::LoadOp::create(in_, location, type, buffer, index, interval);
  };
  if (is(op, Trait::Stores) && shapeOf(op->getOperands().back()).rank() != family.item.getRank())
    throw Obstacle{op, "has a value of unknown rank"};

  if (is(op, Op::TensorListLength)) {
    copies_[op->getResult(0)] = in_.as(DType::Int32, lengthOf(list));
  } else if (is(op, Op::TensorListStack)) {
    copies_[op->getResult(0)] = stacked(op, family);
  } else if (is(op, Op::TensorListGather)) {
    Value indices = operand(op->getOpOperand(1));
    if (shapeOf(indices).rank() != 1 || shapeOf(indices)[0] < 1 || elementCount(shapeOf(buffer).from(1)) < 1)
      throw Obstacle{op, "gives a result whose size is not known in advance"};
    checkItemShape(op->getOpOperand(2), family);
    copies_[op->getResult(0)] = in_.exact(
        Op::GatherV2, dtypeOf(buffer), shapeOf(indices).append(shapeOf(buffer).from(1)),
        {buffer, indices, in_.integer(0)}, {NamedAttribute("batch_dims", in_.getI64IntegerAttr(0))});
  } else if (is(op, Op::TensorListResize)) {
    Value length = in_.asSize(operand(op->getOpOperand(1)));
    if (shapeOf(length).rank() != 0)
      throw Obstacle{op, "has a value of unknown rank"};
    require(in_.both(in_.compare(Op::GreaterEqual, length, in_.size(0)),
                     in_.compare(Op::LessEqual, length, lengthOf(list))),
            op);
    speculates = true;
    copies_[op->getResult(0)] = slotsBelow(in_, length);
  } else if (is(op, Op::TensorListPushBack)) {
    needSlot(family, state);
    spool::StoreOp::create(in_, location, buffer, item(), state);
    copies_[op->getResult(0)] = in_.add(state, in_.size(1));
  } else if (is(op, Op::TensorListPopBack)) {
    load(copies_[op->getResult(0)] = in_.add(state, in_.size(-1)), nullptr);
  } else {
    Value index = operand(op->getOpOperand(1));
    if (shapeOf(index).rank() != 0)
      throw Obstacle{op, "has a value of unknown rank"};
    if (boolAttribute(op, "resize_if_index_out_of_bounds"))
      needSlot(family, index);
    else if (slotsOf(family).hasSpare)
      require(in_.compare(Op::Less, in_.asSize(index), lengthOf(list)), op);
    bool isFull = is(family.creator, Op::TensorListFromTensor) && !family.grows;
    if (is(op, Op::TensorListSetItem)) {
      spool::StoreOp::create(in_, location, buffer, item(), index);
      copies_[op->getResult(0)] =
          isFull ? state : spool::ClaimOp::create(in_, location, state.getType(), buffer, state, index);
      return;
    }
    if (!family.isView())
      requireZeros(op->getOpOperand(2), family);
    load(index, isFull ? nullptr : state);
  }
}

} // namespace tensorspool
