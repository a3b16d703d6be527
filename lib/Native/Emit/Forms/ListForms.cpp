// Reads and writes of a dense list are a bounds check and an address, through the slot's cursor. Whatever the
// cursor does not cover (the first use, growth, a shared or uneven list, a bad index) goes to the op's
// kernel, which then renews the cursor.
#include "Recipes.h"
#include "Unstacked.h"

namespace tensorspool::native {

using runtime::Cursor;
using runtime::Layout;

namespace {

/// A new list's type says nothing of its elements until it has been written to.
mlir::TensorType elementTypeFor(mlir::Operation* op) {
  bool writes = is(op, Trait::Stores);
  return elementsOf(writes ? op->getResult(0) : op->getOperand(0));
}

/// Whether the op's list is proven to hold numbers of that dtype and rank.
bool holdsItemsLike(Emitter& emitter, mlir::Value item) {
  mlir::TensorType elements = elementTypeFor(emitter.op);
  return elements && elements.hasRank() && tf::dtypeOf(elements) == dtypeOf(item) &&
         isInline(dtypeOf(item)) && elements.getRank() == shapeOf(item).rank() && emitter.in(0).rank() == 0 &&
         emitter.in(0).owner >= 0;
}

/// One access to the list in a slot: a quick way and a slow one, which both end with an element's address.
class Access {
public:
  Access(Emitter& emitter, Cell slot)
      : cursor(emitter.frame.cursor(slot)), emitter_(emitter), code_(emitter.code), slot_(slot),
        slow_(code_.block()), done_(code_.block()) {}

  void require(Ir condition) {
    llvm::BasicBlock* next = code_.block();
    code_.branchLikely(condition, next, slow_);
    code_.SetInsertPoint(next);
  }
  void requireBelow(Ir index, llvm::AllocaInst* limit) {
    require(code_.CreateICmpULT(index, code_.read(limit)));
  }

  /// Of the elements of a list whose cursor is known to be good.
  Dims denseDims() {
    Dims dims;
    for (auto [axis, dim] : llvm::enumerate(tf::shapeOf(elementTypeFor(emitter_.op))))
      dims.push_back(
          dim >= 0 ? code_.index(dim)
                   : code_.field(code_.read(cursor.list), Layout::kListDims + 8 * axis, code_.getInt64Ty()));
    return dims;
  }
  Ir flagAt(Ir index) { return code_.offset(code_.read(cursor.isSet), index); }
  Ir isSet(Ir index) { return code_.CreateIsNotNull(code_.CreateLoad(code_.getInt8Ty(), flagAt(index))); }
  Ir elementAt(Ir index, DType dtype, const Dims& dims) {
    return code_.offset(code_.read(cursor.data),
                        code_.mul(index, code_.mul(code_.product(dims), code_.index(sizeOf(dtype)))));
  }
  void setLength(Ir length) {
    code_.CreateStore(length, cursor.length);
    code_.CreateStore(length, code_.offset(code_.read(cursor.list), code_.index(Layout::kListLength)));
  }

  /// Ends the quick way with `quick`, and returns that or what the slow way gives.
  Dims orElse(Dims quick, llvm::function_ref<Dims()> slow) {
    llvm::BasicBlock* quickEnd = code_.GetInsertBlock();
    code_.CreateBr(done_);
    code_.SetInsertPoint(slow_);
    Dims slowValues = slow();
    llvm::BasicBlock* slowEnd = code_.GetInsertBlock();
    code_.CreateBr(done_);
    code_.SetInsertPoint(done_);
    for (auto [value, other] : llvm::zip_equal(quick, slowValues))
      if (value != other)
        value = code_.phi(value, quickEnd, other, slowEnd);
    return quick;
  }

  /// Calls tensorspool_after_read, or one of its like.
  Ir renewCursor(llvm::StringRef function, Ir argument) {
    Frame& frame = emitter_.frame;
    Ir fields = frame.words(Dims(sizeof(Cursor) / 8, llvm::PoisonValue::get(code_.getInt64Ty())));
    Ir result =
        code_.callRuntime(function, {frame.slotAddress(slot_), argument, fields}, function != "after_read");
    for (auto [position, variable] :
         llvm::enumerate(std::array{cursor.list, cursor.data, cursor.isSet, cursor.length, cursor.room}))
      code_.CreateStore(code_.field(fields, 8 * position, variable->getAllocatedType()), variable);
    return result;
  }

  const CursorVariables cursor;

private:
  Emitter& emitter_;
  Code& code_;
  Cell slot_;
  llvm::BasicBlock *slow_, *done_;
};

bool write(Emitter& emitter) {
  Code& code = emitter.code;
  mlir::Operation* op = emitter.op;
  bool pushes = is(op, Op::TensorListPushBack);
  int operand = pushes ? 1 : 2;
  if (!holdsItemsLike(emitter, op->getOperand(operand)) || (!pushes && emitter.in(1).rank() != 0))
    return false;
  if (Array item = emitter.in(operand);
      pushes && item.whole &&
      (item.size() ? item.size() >= kLargeItemBytes / sizeOf(item.dtype)
                   : emitter.loopInvariantTo(op->getOperand(operand)) != nullptr))
    return false;
  Array list = emitter.take(0), item = emitter.in(operand);
  Access access(emitter, list.owner);
  const CursorVariables& cursor = access.cursor;
  Ir length = code.read(cursor.length),
     index = pushes ? length : code.toIndex(code.scalar(emitter.in(1)), DType::Int32);
  bool grows = pushes || boolAttribute(op, "resize_if_index_out_of_bounds");
  Ir room = code.read(cursor.room);
  access.require(code.CreateICmpULT(
      index, grows ? room : code.CreateBinaryIntrinsic(llvm::Intrinsic::umin, room, length)));
  access.require(sameDims(code, access.denseDims(), item.dims));
  if (op->hasAttr(kArrayRules))
    access.require(code.CreateNot(access.isSet(index)));
  if (Ir next = code.add(index, code.index(1)); grows)
    access.setLength(pushes ? next : code.CreateBinaryIntrinsic(llvm::Intrinsic::umax, length, next));
  code.CreateStore(code.getInt8(1), access.flagAt(index));
  Array place{.kind = Array::Memory, .dtype = item.dtype, .dims = item.dims};
  auto byKernel = [&] {
    std::vector<Passed> operands = emitter.passedOperands();
    operands[0] = {list, true};
    operands[operand] = {.array = place, .placeholder = runtime::Source::Fresh};
    operands[1].donated = false;
    emitter.frame.callKernel(op, operands, list.owner);
    return Dims{access.renewCursor("after_write", pushes ? code.index(-1) : index)};
  };
  place.data = access.orElse({access.elementAt(index, item.dtype, item.dims)}, [&] {
    if (pushes || item.size() || op->hasAttr(kArrayRules))
      return byKernel();
    // Items of unknown shape are often uneven, and then every write comes this way.
    Access uneven(emitter, list.owner);
    Ir elements = emitter.frame.newItem(list.owner, index, place);
    uneven.require(code.CreateIsNotNull(elements));
    return uneven.orElse({elements}, byKernel);
  })[0];
  code.copy(item, place);
  return emitter.define(list);
}

/// See Transforms/Lists/JoinUnevenItems.cpp.
bool appendRows(Emitter& emitter) {
  Code& code = emitter.code;
  runtime::Shape shape = emitter.in(1).shape();
  mlir::TensorType elements = elementsOf(emitter.op->getOperand(0));
  if (!elements || !elements.hasStaticShape() || shape.rank() < 1 || shape.from(1) != tf::shapeOf(elements) ||
      !isInline(emitter.in(1).dtype) || emitter.in(1).dtype != tf::dtypeOf(elements) ||
      emitter.in(0).owner < 0)
    return false;
  Array list = emitter.take(0), rows = emitter.in(1);
  Access access(emitter, list.owner);
  Ir first = code.read(access.cursor.length), end = code.add(first, rows.dims[0]);
  access.requireBelow(end, access.cursor.room);
  access.setLength(end);
  code.CreateMemSet(access.flagAt(first), code.getInt8(1), rows.dims[0], llvm::Align(1));
  Array place{.kind = Array::Memory, .dtype = rows.dtype, .dims = rows.dims};
  place.data = access.orElse({access.elementAt(first, rows.dtype, code.dimsOf(shape.from(1)))}, [&] {
    emitter.frame.callKernel(
        emitter.op, {{list, true}, {.array = place, .placeholder = runtime::Source::Fresh}}, list.owner);
    return Dims{access.renewCursor("after_append", rows.dims[0])};
  })[0];
  code.copy(rows, place);
  return emitter.define(list);
}

/// Zeros of the elements' shape, if the op asks for just that shape. An unset slot then needs no kernel.
Ir zerosFor(Emitter& emitter, int shapeOperand) {
  mlir::TensorType elements = elementsOf(emitter.op->getOperand(0));
  std::optional<Integers> asked = emitter.constantIn(shapeOperand);
  if (!asked || !elements.hasStaticShape() || elements.getShape() != llvm::ArrayRef(*asked) ||
      elements.getNumElements() > kLargeItemBytes)
    return nullptr;
  runtime::Tensor zeros = runtime::Tensor::zeros(tf::dtypeOf(elements), tf::shapeOf(elements));
  return emitter.frame.ofConstant(tf::toAttribute(emitter.op->getContext(), zeros)).data;
}

bool read(Emitter& emitter) {
  if (useUnstacked(emitter))
    return true;
  Code& code = emitter.code;
  Frame& frame = emitter.frame;
  mlir::Operation* op = emitter.op;
  bool pops = is(op, Op::TensorListPopBack);
  mlir::Value result = op->getResults().back();
  if (!holdsItemsLike(emitter, result) || (!pops && emitter.in(1).rank() != 0))
    return false;
  if (runtime::Shape stored = tf::shapeOf(elementsOf(op->getOperand(0)));
      merge(stored, shapeOf(result)) != stored)
    return false;
  Array list = pops ? emitter.take(0) : emitter.in(0);
  Access access(emitter, list.owner);
  const CursorVariables& cursor = access.cursor;
  Ir index = pops ? code.sub(code.read(cursor.length), code.index(1))
                  : code.toIndex(code.scalar(emitter.in(1)), DType::Int32);
  access.requireBelow(index, pops ? cursor.room : cursor.length);
  Ir zeros = pops ? nullptr : zerosFor(emitter, 2), isSet = access.isSet(index);
  if (!zeros)
    access.require(isSet);
  if (pops) {
    access.setLength(index);
    code.CreateStore(code.getInt8(0), access.flagAt(index));
  }
  Dims fields = access.denseDims();
  Ir address = access.elementAt(index, dtypeOf(result), fields);
  fields.push_back(zeros ? code.CreateSelect(isSet, address, zeros) : address);
  // The slow way's copy stays until its next use, so that the quick way has nothing to release.
  Cell copy = frame.cells.newSlot(Cells::kAnySize);
  fields = access.orElse(fields, [&] {
    std::vector<Passed> operands = emitter.passedOperands();
    for (Passed& operand : operands)
      operand.donated = false;
    operands[0] = {list, pops};
    frame.callKernel(op, operands, llvm::ArrayRef<Cell>({list.owner, copy}).drop_front(pops ? 0 : 1));
    access.renewCursor("after_read", frame.slotAddress(copy));
    Array item = frame.inSlot(copy, dtypeOf(result), shapeOf(result));
    item.dims.push_back(item.data);
    return item.dims;
  });
  Ir data = fields.pop_back_val();
  if (pops)
    emitter.define(list, 0);
  return emitter.define({.kind = Array::Memory,
                         .dtype = dtypeOf(result),
                         .dims = fields,
                         .data = data,
                         .cells = {list.owner, copy}},
                        op->getNumResults() - 1);
}

bool length(Emitter& emitter) {
  if (useUnstacked(emitter))
    return true;
  Code& code = emitter.code;
  Array list = emitter.in(0);
  if (list.rank() != 0 || list.owner < 0)
    return false;
  Access access(emitter, list.owner);
  Ir length = code.read(access.cursor.length);
  access.require(code.CreateIsNotNull(length));
  Cell slot = emitter.frame.cells.newSlot(Cells::kAnySize);
  Dims chunks = access.orElse({code.CreateTrunc(length, code.getInt32Ty())}, [&] {
    emitter.frame.callKernel(emitter.op, {{list}}, slot);
    return Dims{code.scalar(emitter.frame.inSlot(slot, DType::Int32, {}))};
  });
  return emitter.define({.kind = Array::Registers, .dtype = DType::Int32, .chunks = {chunks[0]}});
}

} // namespace

void addListForms(InlineForms& forms) {
  forms["TensorListSetItem"] = forms["TensorListPushBack"] = write;
  forms["TensorListGetItem"] = forms["TensorListPopBack"] = read;
  forms["_TensorListAppendRows"] = appendRows;
  forms["TensorListFromTensor"] = keepUnstacked;
  forms["TensorListStack"] = useUnstacked;
  forms["TensorListLength"] = length;
}

} // namespace tensorspool::native
