// The ops by which a tile reads its inputs, and writes its outputs and its own memory. See
// Spool/ParallelOps.td.
#include "Recipes.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

namespace tensorspool::native {

using mlir::Operation;
using mlir::Value;

namespace {

/// Whether the buffer that an op reads may change while the item is still in use.
bool isOverwritten(spool::LoadOp load) {
  Value buffer = load.getBuffer();
  Operation* read = buffer.getParentBlock()->findAncestorOpInBlock(*load);
  return llvm::any_of(buffer.getUsers(), [&](Operation* user) {
    return mlir::isa<spool::StoreOp, spool::ClaimOp, spool::CutOp>(user) && read &&
           !buffer.getParentBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(read);
  });
}

bool isBuffer(Value value) {
  if (auto part = value.getDefiningOp<spool::CutOp>())
    return isBuffer(part.getWhole());
  return value.getDefiningOp<spool::BufferOp>() ||
         (mlir::isa<mlir::BlockArgument>(value) &&
          mlir::isa<spool::ParallelOp>(value.getParentBlock()->getParentOp()));
}

} // namespace

void Emitter::require(Ir condition) {
  if (known(condition).value_or(0) == 0)
    code.leaveUnless(condition, [&] { frame.giveUp(); });
}

Array Emitter::slotOf(const Array& buffer, Value index) {
  Ir position = code.toIndex(code.scalar((*this)[index]), dtypeOf(index));
  require(code.CreateICmpULT(position, buffer.dims[0]));
  return rowOf(*this, buffer, 0, position);
}

void Emitter::emitLoad() {
  auto load = mlir::cast<spool::LoadOp>(op);
  Array item = slotOf(in(0), load.getIndex());
  if (!isBuffer(load.getBuffer()))
    return void(define(item));
  // Nothing may keep a reference to memory that is written behind the runtime's back.
  item.owner = runtime::kNoOwner;
  if (!load.getInterval())
    return void(define(isOverwritten(load) ? frame.stored(item) : item));
  Array copy = frame.allocate(item.dtype, item.dims);
  Ir position = code.CreateTrunc(code.scalar(in(1)), code.getInt32Ty());
  Ir isSet = code.both(code.CreateICmpSGE(position, code.scalar(in(2), 0)),
                       code.CreateICmpSLT(position, code.scalar(in(2), 1)));
  code.when(isSet, [&] { code.copy(item, copy); });
  code.when(code.CreateNot(isSet),
            [&] { code.copy(filled(item.dtype, item.dims, code.zero(item.dtype)), copy); });
  define(copy);
}

/// In 32 bits, as this is done at each step. A buffer with an interval has fewer than 2^31 - 1 slots.
void Emitter::emitClaim() {
  Array buffer = in(0);
  Ir from = code.scalar(in(1), 0), to = code.scalar(in(1), 1);
  auto least = [&](Ir a, Ir b) { return code.CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b); };
  auto most = [&](Ir a, Ir b) { return code.CreateBinaryIntrinsic(llvm::Intrinsic::smax, a, b); };
  auto clear = [&](Ir begin, Ir end) {
    code.forEach(code.toIndex(code.CreateSub(most(begin, end), begin), DType::Int32), false, [&](Ir offset) {
      if (code.team)
        frame.stopIfInterrupted();
      Array slot = rowOf(*this, buffer, 0, code.add(code.toIndex(begin, DType::Int32), offset));
      code.copy(filled(slot.dtype, slot.dims, code.zero(slot.dtype)), slot);
    });
  };
  // An empty interval has its ends the wrong way round.
  Ir first = code.getInt32(0), end = code.CreateTrunc(buffer.dims[0], code.getInt32Ty());
  if (auto claim = mlir::cast<spool::ClaimOp>(op); claim.getIndex()) {
    first = code.CreateTrunc(code.scalar(in(2)), code.getInt32Ty());
    end = code.CreateNSWAdd(first, code.getInt32(1));
    if (!claim.getAdjacent())
      code.rarelyWhen(code.either(code.CreateICmpSLT(end, from), code.CreateICmpSGT(first, to)), [&] {
        Ir low = least(from, to), isBelow = code.CreateICmpSLT(first, low);
        clear(code.choose(isBelow, end, most(from, to)), code.choose(isBelow, low, first));
      });
  } else {
    clear(first, least(from, to));
    clear(to, end);
  }
  define({.kind = Array::Registers,
          .dtype = DType::Int32,
          .dims = {code.index(2)},
          .chunks = {least(from, first), most(to, end)}});
}

bool Emitter::emitBufferOp() {
  auto sizeIn = [&](int operand) { return code.toIndex(code.scalar(in(operand)), in(operand).dtype); };
  if (auto buffer = mlir::dyn_cast<spool::BufferOp>(op)) {
    int next = 0;
    auto dims = llvm::map_to_vector<4>(
        shapeOf(buffer), [&](int64_t dim) { return dim < 0 ? sizeIn(next++) : code.index(dim); });
    bind(buffer, frame.allocate(dtypeOf(buffer), dims,
                                llvm::any_of(op->getUsers(), llvm::IsaPred<spool::ParallelOp>)));
  } else if (auto cut = mlir::dyn_cast<spool::CutOp>(op)) {
    Array part = sliceOf(*this, in(0), cut.getAxis(), sizeIn(1), sizeIn(2));
    part.owner = isBuffer(cut) ? runtime::kNoOwner : part.owner;
    isBuffer(cut) ? bind(cut, part) : void(define(part));
  } else if (auto store = mlir::dyn_cast<spool::StoreOp>(op)) {
    Array place = store.getIndex() ? slotOf(in(0), store.getIndex()) : in(0), item = in(1);
    require(sameDims(code, place.dims, item.dims));
    for (auto [dim, other] : llvm::zip(place.dims, item.dims))
      dim = other = known(other) ? other : dim;
    code.copy(item, place);
  } else if (mlir::isa<spool::LoadOp>(op)) {
    emitLoad();
  } else if (mlir::isa<spool::ClaimOp>(op)) {
    emitClaim();
  } else if (mlir::isa<spool::RequireOp>(op)) {
    require(code.scalar(in(0)));
  } else if (mlir::isa<spool::RoomOp>(op)) {
    bind(op->getResult(0), {.kind = Array::Registers, .dtype = DType::Int64, .chunks = {code.team->room()}});
  } else if (mlir::isa<spool::NeedRoomOp>(op)) {
    code.team->needRoom(code, sizeIn(0));
  } else {
    return false;
  }
  return true;
}

} // namespace tensorspool::native
