#include "Frame.h"

#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Native/Lanes.h"

namespace tensorspool::native {

using runtime::Layout;
using runtime::Source;

namespace {

/// Larger tensors get memory of their own, which is given back when they die.
constexpr int64_t kLargestScratchBytes = 64 << 10;
/// In a lane, larger ones would not end up in registers.
constexpr int64_t kLargestStackBytes = 512;

} // namespace

Frame::Frame(Code& code, runtime::ProgramImage& image)
    : cells(image), code_(code), image_(image), here_(enterFunction()) {}

Frame::Locals Frame::enterFunction() {
  Ir self = code_.GetInsertBlock()->getParent()->getArg(0);
  return {self,
          invariant(self, Layout::kFrameSlots),
          invariant(self, Layout::kFrameScratch),
          invariant(self, Layout::kFrameConstants),
          invariant(self, Layout::kFrameInterrupt),
          code_.variable(code_.getInt64Ty())};
}

void Frame::inOwnFrame(llvm::function_ref<void()> body) {
  Locals outer = std::exchange(here_, enterFunction());
  body();
  here_ = std::move(outer);
}

Ir Frame::invariant(Ir pointer, int64_t offset) {
  auto* load = llvm::cast<llvm::LoadInst>(code_.field(pointer, offset, code_.getPtrTy()));
  load->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(code_.getContext(), {}));
  return load;
}

Array Frame::inSlot(Cell slot, DType dtype, const runtime::Shape& shape) {
  Array array{.dtype = dtype, .ranked = shape.hasRank(), .cells = {slot}, .owner = slot, .whole = true};
  for (auto [axis, dim] : llvm::enumerate(shape))
    array.dims.push_back(
        dim >= 0 ? code_.index(dim)
                 : code_.field(slotAddress(slot), Layout::kTensorDims + 8 * axis, code_.getInt64Ty()));
  if (array.ranked && isInline(dtype)) {
    array.kind = Array::Memory;
    array.data = code_.field(slotAddress(slot), Layout::kTensorData, code_.getPtrTy());
  }
  return array;
}

int64_t Frame::constantIndex(mlir::DenseElementsAttr elements) {
  auto [entry, added] = constantIndices_.try_emplace(elements, image_.constants.size());
  if (added)
    image_.constants.push_back(tf::toTensor(elements));
  return entry->second;
}

Array Frame::ofConstant(mlir::DenseElementsAttr elements) {
  int64_t index = constantIndex(elements);
  const runtime::Tensor& value = image_.constants[index];
  Array array{.dtype = value.dtype(), .dims = code_.dimsOf(value.shape()), .constant = elements};
  array.owner = runtime::constantOwner(index);
  array.whole = true;
  if (isInline(array.dtype)) {
    array.kind = Array::Memory;
    array.data = code_.team
                     ? code_.team->addressOfConstant(index)
                     : invariant(here_.constants, index * sizeof(runtime::Tensor) + Layout::kTensorData);
  }
  return array;
}

Array Frame::allocate(DType dtype, const Dims& dims, bool inSlot) {
  if (code_.team)
    return allocateForTeam(dtype, dims);
  Array array{.kind = Array::Memory, .dtype = dtype, .dims = dims};
  std::optional<int64_t> size = array.size();
  array.data = privateMemory && !inSlot ? allocatePrivate(dtype, dims) : nullptr;
  if (array.data)
    return array;
  if (size && !inSlot && *size <= kLargestScratchBytes / sizeOf(dtype)) {
    array.cells = {cells.newScratch(*size * sizeOf(dtype))};
    array.data = code_.offset(here_.scratch, code_.index(Cells::scratchOffset(array.cells[0])));
    return array;
  }
  if (!size && !inSlot && loopDepth > 0 && !privateMemory)
    return workspace(array);
  array.owner = cells.newSlot(loopDepth == 0 ? Cells::kEmptied : Cells::keptBytes(dtype, array.shape()));
  array.cells = {array.owner};
  array.whole = true;
  array.data = store(array.owner, {.array = array, .placeholder = Source::Fresh});
  return array;
}

Ir Frame::allocatePrivate(DType dtype, const Dims& dims) {
  if (int64_t size = Array{.dims = dims}.size().value_or(INT64_MAX);
      size <= kLargestStackBytes / sizeOf(dtype)) {
    llvm::AllocaInst* memory = code_.variable(llvm::ArrayType::get(code_.getInt8Ty(), size * sizeOf(dtype)));
    memory->setAlignment(llvm::Align(16));
    return memory;
  }
  auto isEarly = [&](Ir dim) {
    auto* source = llvm::dyn_cast<llvm::Instruction>(dim);
    return known(dim) || (source && source->getFunction() == privateMemory->before->getParent());
  };
  if (!llvm::all_of(dims, isEarly))
    return nullptr;
  Ir offset = privateMemory->bytes;
  {
    llvm::IRBuilderBase::InsertPointGuard restore(code_);
    code_.SetInsertPoint(privateMemory->before);
    Ir bytes = code_.mul(code_.product(dims), code_.index(sizeOf(dtype)));
    privateMemory->bytes =
        code_.add(offset, code_.CreateAnd(code_.add(bytes, code_.index(15)), ~uint64_t{15}));
  }
  return privateMemoryAt(code_, offset);
}

Array Frame::workspace(Array array) {
  // Such a slot serves no other purpose, and no array names it as owner, so its buffer never leaves it.
  Cell slot = cells.newSlot(Cells::kWorkspace);
  llvm::AllocaInst*& room = here_.workspaceBytes[slot];
  if (!room) {
    room = code_.variable(code_.getDoubleTy());
    llvm::IRBuilder(room->getNextNode()).CreateStore(llvm::ConstantFP::get(code_.getDoubleTy(), -1), room);
  }
  array.isPadded = array.rank() == 1;
  // In floating point, where it cannot overflow.
  Ir bytes = llvm::ConstantFP::get(code_.getDoubleTy(), sizeOf(array.dtype));
  for (Ir dim : array.dims)
    bytes = code_.CreateFMul(bytes, code_.CreateSIToFP(dim, code_.getDoubleTy()));
  if (array.isPadded)
    bytes = code_.CreateFAdd(bytes, llvm::ConstantFP::get(code_.getDoubleTy(), kPaddingBytes));
  code_.rarelyWhen(code_.CreateFCmpOGT(bytes, code_.read(room)), [&] {
    Array memory = array;
    // Saturating, so that an absurd length is still refused.
    if (array.isPadded)
      memory.dims[0] = code_.CreateBinaryIntrinsic(llvm::Intrinsic::sadd_sat, array.dims[0],
                                                   code_.index(kPaddingBytes / sizeOf(array.dtype)));
    store(slot, {.array = memory, .placeholder = Source::Fresh});
    code_.CreateStore(bytes, room);
  });
  array.data = code_.field(slotAddress(slot), Layout::kTensorData, code_.getPtrTy());
  array.cells = {slot};
  return array;
}

Array Frame::copyOf(const Array& array, bool inSlot, int lanes) {
  Array copy = allocate(array.dtype, array.dims, inSlot);
  code_.copy(array, copy, lanes);
  return copy;
}

Array Frame::stored(const Array& array) {
  return code_.fitsRegisters(array.dtype, array.shape()) ? code_.inRegisters(array) : copyOf(array);
}

Array Frame::contiguous(const Array& array) {
  return array.isContiguous() ? array : array.constant ? ofConstant(array.constant) : copyOf(array);
}

Array Frame::share(const Array& array, bool donated) {
  if (!array.whole && !array.constant && !(array.isContiguous() && array.owner != runtime::kNoOwner))
    return copyOf(array, true);
  Cell slot = cells.newSlot();
  store(slot, {array, donated});
  if (array.dtype == DType::Variant)
    forgetCursor(slot);
  return inSlot(slot, array.dtype, array.shape());
}

Ir Frame::store(Cell slot, const Passed& value) {
  Description description;
  describe(value, description);
  return code_.callRuntime(
      "store", {here_.self, slotAddress(slot), table(description.constants), words(description.words)}, true);
}

Ir Frame::newItem(Cell list, Ir index, const Array& item) {
  Description description;
  describe({.array = item, .placeholder = Source::Fresh}, description);
  return code_.callRuntime(
      "new_item",
      {here_.self, slotAddress(list), index, table(description.constants), words(description.words)}, true);
}

void Frame::sweep() {
  for (Cell slot : cells.sweep())
    code_.callRuntime("release", slotAddress(slot));
}

void Frame::describe(Passed operand, Description& description) {
  Array& array = operand.array;
  if (array.constant && !operand.placeholder) {
    array.owner = runtime::constantOwner(constantIndex(array.constant));
    array.whole = true;
  } else if (!array.whole && !operand.placeholder) {
    array = contiguous(array);
  }
  Source source = operand.placeholder.value_or(array.whole ? Source::Whole : Source::View);
  int rank = source == Source::Whole ? 0 : array.rank();
  description.constants.append({static_cast<int64_t>(source), array.owner, operand.donated && !array.constant,
                                static_cast<int64_t>(array.dtype), rank});
  if (source == Source::View)
    description.words.push_back(array.data);
  for (Ir dim : llvm::ArrayRef(array.dims).take_front(rank)) {
    description.constants.push_back(known(dim).value_or(-1));
    if (description.constants.back() < 0)
      description.words.push_back(dim);
  }
  // The runtime may keep a reference, after which a write must copy.
  if (array.dtype == DType::Variant && array.owner >= 0)
    code_.CreateStore(code_.index(0), cursor(array.owner).room);
}

int64_t Frame::siteIndex(mlir::Operation* op) {
  auto [entry, added] = sites_.try_emplace(op, image_.sites.size());
  if (added) {
    runtime::Site& site = image_.sites.emplace_back(tf::siteOf(op));
    site.onHost = runsOnHost(op);
    if (tfName(op).empty())
      site.origin.op = mlir::isa<spool::CastOp>(op)    ? "_Cast"
                       : mlir::isa<spool::TruthOp>(op) ? "_Truth"
                                                       : "_Branch";
    if (mlir::isa<spool::BranchOp>(op))
      site.resultTypes = {DType::Int64};
  }
  return entry->second;
}

Frame::Description Frame::describeCall(mlir::Operation* op, llvm::ArrayRef<Passed> operands) {
  Description description{.constants = {siteIndex(op), std::ssize(operands)}};
  for (const Passed& operand : operands)
    describe(operand, description);
  return description;
}

void Frame::callKernel(mlir::Operation* op, llvm::ArrayRef<Passed> operands, llvm::ArrayRef<Cell> slots) {
  Description description = describeCall(op, operands);
  for (auto [slot, result] : llvm::zip(slots, op->getResults())) {
    runtime::Shape shape = mlir::isa<mlir::TensorType>(result.getType()) ? shapeOf(result) : runtime::Shape();
    description.constants.append({slot, shape.rank()});
    description.constants.append(shape.begin(), shape.end());
    if (dtypeOf(result) == DType::Variant)
      forgetCursor(slot);
  }
  code_.callRuntime("call", {here_.self, table(description.constants), words(description.words)});
}

void Frame::giveUp() {
  code_.callRuntime("give_up", here_.self)->setDoesNotReturn();
  code_.CreateUnreachable();
}

void Frame::refuse(mlir::Operation* op, llvm::ArrayRef<Passed> operands) {
  if (!wordsErrors)
    return giveUp();
  Description description = describeCall(op, operands);
  code_.callRuntime("refuse", {here_.self, table(description.constants), words(description.words)})
      ->setDoesNotReturn();
  code_.CreateUnreachable();
}

void Frame::fail(mlir::Operation* op, llvm::StringRef message) {
  if (!wordsErrors)
    return giveUp();
  code_.callRuntime("fail", {here_.self, code_.index(siteIndex(op)), code_.CreateGlobalString(message)})
      ->setDoesNotReturn();
  code_.CreateUnreachable();
}

void Frame::stopIfInterrupted() {
  if (code_.team)
    return code_.team->mayStop(code_);
  if (!here_.cancelled) {
    llvm::IRBuilderBase::InsertPointGuard restore(code_);
    code_.SetInsertPoint(here_.cancelled = code_.block());
    code_.callRuntime("cancel", here_.self)->setDoesNotReturn();
    code_.CreateUnreachable();
  }
  llvm::BasicBlock* next = code_.block();
  code_.branchLikely(
      code_.CreateIsNull(code_.CreateLoad(code_.getInt8Ty(), here_.interrupt, /*isVolatile=*/true)), next,
      here_.cancelled);
  code_.SetInsertPoint(next);
}

Ir Frame::words(llvm::ArrayRef<Ir> values) {
  if (known(here_.words->getArraySize()) < std::ssize(values))
    here_.words->setOperand(0, code_.getInt32(values.size()));
  for (auto [position, value] : llvm::enumerate(values))
    code_.CreateStore(value, code_.offset(here_.words, code_.index(8 * position)));
  return here_.words;
}

Ir Frame::table(llvm::ArrayRef<int64_t> constants) {
  llvm::Constant* contents = llvm::ConstantDataArray::get(code_.getContext(), constants);
  return new llvm::GlobalVariable(*code_.GetInsertBlock()->getModule(), contents->getType(),
                                  /*isConstant=*/true, llvm::GlobalValue::PrivateLinkage, contents);
}

const CursorVariables& Frame::cursor(Cell slot) {
  auto [entry, added] = here_.cursors.try_emplace(slot);
  if (added) {
    llvm::Type *pointer = code_.getPtrTy(), *count = code_.getInt64Ty();
    entry->second = {code_.variable(pointer), code_.variable(pointer), code_.variable(pointer),
                     code_.variable(count), code_.variable(count)};
    for (llvm::AllocaInst* limit : {entry->second.length, entry->second.room})
      llvm::IRBuilder(limit->getNextNode()).CreateStore(code_.index(0), limit);
  }
  return entry->second;
}

void Frame::forgetCursor(Cell slot) {
  code_.CreateStore(code_.index(0), cursor(slot).length);
  code_.CreateStore(code_.index(0), cursor(slot).room);
}

} // namespace tensorspool::native
