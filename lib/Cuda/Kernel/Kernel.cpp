#include "Kernel.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Support/NVPTXAddrSpace.h>
#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::cuda {

using namespace llvm;
using runtime::cuda::Signals;

namespace {

/// Where teams are no larger than a warp, and where the whole grid is one.
constexpr int kBlockOfTeams = 128, kBlockOfGrid = 1024;
/// Up to this many elements for each thread, a section has no loop.
constexpr int64_t kMostUnrolledRounds = 4;
constexpr Align kAlignment = Align::Constant<16>();

Ir specialRegister(IRBuilderBase& code, Intrinsic::ID name) {
  return code.CreateZExt(code.CreateIntrinsic(name, {}), code.getInt64Ty());
}

} // namespace

void refuse(const Twine& reason) { runtime::fail(runtime::Code::Unimplemented, reason.str()); }

Kernel::Kernel(Module& module, int teamSize, std::vector<Operand> operands)
    : image{.teamSize = teamSize}, operands(std::move(operands)) {
  image.blockSize = isWholeGrid() ? kBlockOfGrid : isInWarp() ? kBlockOfTeams : teamSize;
  // The emitter expects a frame, which nothing may use in the end.
  IRBuilder code(module.getContext());
  function = Function::Create(FunctionType::get(code.getVoidTy(), code.getPtrTy(), false),
                              GlobalValue::ExternalLinkage, "", module);
}

CallInst* Kernel::mark(IRBuilderBase& code, Marker marker, ArrayRef<Ir> arguments, Type* result) {
  auto* type = FunctionType::get(result ? result : code.getVoidTy(),
                                 map_to_vector(arguments, std::mem_fn(&Value::getType)), false);
  std::string name = formatv("marker{0}{1}", static_cast<int>(marker), type->getReturnType()->isPointerTy());
  auto* callee = cast<Function>(function->getParent()->getOrInsertFunction(name, type).getCallee());
  markers_[callee] = marker;
  if (marker == Marker::Parameter || marker == Marker::Element) {
    callee->setDoesNotAccessMemory();
    callee->setDoesNotThrow();
    callee->setWillReturn();
  }
  return code.CreateCall(callee, arguments);
}

bool Kernel::is(const Value* value, Marker marker) const {
  const auto* call = dyn_cast<CallInst>(value);
  auto found = call ? markers_.find(call->getCalledFunction()) : markers_.end();
  return found != markers_.end() && found->second == marker;
}

SmallVector<CallInst*> Kernel::all(Marker marker) const {
  SmallVector<CallInst*> calls;
  for (Instruction& instruction : instructions(function))
    if (is(&instruction, marker))
      calls.push_back(cast<CallInst>(&instruction));
  return calls;
}

const Parameter* Kernel::parameterOf(const Value* value) const {
  if (!is(value, Marker::Parameter))
    return nullptr;
  return &image.parameters[cast<ConstantInt>(cast<CallInst>(value)->getArgOperand(0))->getZExtValue()];
}

int64_t Kernel::inputBytes(const Parameter& parameter) const {
  if (parameter.kind == Parameter::Constant)
    return image.constants[parameter.index].bytes();
  bool isInput = parameter.kind == Parameter::Address && !operands[parameter.index].isWritten;
  return isInput ? operands[parameter.index].bytes : -1;
}

IRBuilder<> Kernel::atEntry() const {
  return {&function->getEntryBlock(), function->getEntryBlock().begin()};
}

Ir Kernel::parameter(Parameter parameter) {
  size_t position = find(image.parameters, parameter) - image.parameters.begin();
  if (position == Parameter::kMost)
    refuse("it reads too many tensors");
  if (position == image.parameters.size())
    image.parameters.push_back(parameter);
  IRBuilder code = atEntry();
  return mark(code, Marker::Parameter, code.getInt32(position),
              parameter.isAddress() ? static_cast<Type*>(code.getPtrTy()) : code.getInt64Ty());
}

AllocaInst* Kernel::variable(Type* type, Constant* first) {
  IRBuilder code = atEntry();
  AllocaInst* variable = code.CreateAlloca(type);
  variable->setAlignment(kAlignment);
  if (first)
    code.CreateStore(first, variable);
  return variable;
}

Ir Kernel::sharedMemory(int64_t bytes) {
  IRBuilder code = atEntry();
  auto* type = ArrayType::get(code.getInt8Ty(), std::max<int64_t>(bytes, 1));
  auto* memory = new GlobalVariable(*function->getParent(), type, false, GlobalValue::InternalLinkage,
                                    UndefValue::get(type), "on_chip", nullptr, GlobalValue::NotThreadLocal,
                                    NVPTXAS::ADDRESS_SPACE_SHARED);
  memory->setAlignment(kAlignment);
  sharedBytes += alignTo(type->getNumElements(), kAlignment);
  return code.CreateAddrSpaceCast(memory, code.getPtrTy());
}

int Kernel::addWorkspace(int64_t bytes) {
  if (image.workspaces.size() == Signals::kMostWorkspaces)
    refuse("it has too many large tensors");
  image.workspaces.push_back(alignTo(bytes, KernelImage::kCapacityUnit));
  return std::ssize(image.workspaces) - 1;
}

Ir Kernel::addressOfOperand(int operand) {
  if (!operands[operand].isPassed)
    return parameter({Parameter::Address, operand});
  auto* bits = cast<Instruction>(parameter({Parameter::Bits, operand}));
  IRBuilder code(bits->getParent(), std::next(bits->getIterator()));
  AllocaInst* memory = variable(code.getInt64Ty());
  code.CreateStore(bits, memory);
  return memory;
}

Ir Kernel::dimensionOfOperand(int operand, int axis) {
  return parameter({Parameter::Dimension, operand, axis});
}

Ir Kernel::addressOfConstant(int index) { return parameter({Parameter::Constant, index}); }

Ir Kernel::memory(IRBuilderBase& code, Ir bytes) {
  if (isInSection_)
    refuse("one of its ops needs memory for each element");
  IRBuilder entry = atEntry();
  return mark(isa<Constant>(bytes) ? entry : code, Marker::Memory, bytes, code.getPtrTy());
}

void Kernel::needRoom(IRBuilderBase& code, Ir slots) {
  giveUpIf(code, code.CreateICmpSGT(slots, room()),
           [&] { signal(code, offsetof(Signals, wantedRoom), slots); });
}

void Kernel::mayStop(IRBuilderBase& code) { mark(code, Marker::Step); }

Ir Kernel::threadInBlock(IRBuilderBase& code) const {
  return specialRegister(code, Intrinsic::nvvm_read_ptx_sreg_tid_x);
}

Ir Kernel::block(IRBuilderBase& code) const {
  return specialRegister(code, Intrinsic::nvvm_read_ptx_sreg_ctaid_x);
}

Ir Kernel::blocks(IRBuilderBase& code) const {
  return specialRegister(code, Intrinsic::nvvm_read_ptx_sreg_nctaid_x);
}

Ir Kernel::blockSize(IRBuilderBase& code) const {
  return isInWarp() ? specialRegister(code, Intrinsic::nvvm_read_ptx_sreg_ntid_x)
                    : code.getInt64(image.blockSize);
}

Ir Kernel::threadInGrid(IRBuilderBase& code) const {
  return code.CreateAdd(code.CreateMul(block(code), blockSize(code)), threadInBlock(code));
}

Ir Kernel::threads(IRBuilderBase& code) const {
  return isWholeGrid() ? code.CreateMul(blocks(code), blockSize(code)) : code.getInt64(image.teamSize);
}

Ir Kernel::rank(IRBuilderBase& code) const {
  if (isWholeGrid())
    return threadInGrid(code);
  return code.CreateURem(threadInBlock(code), threads(code));
}

Ir Kernel::team(IRBuilderBase& code) const {
  if (isWholeGrid())
    return code.getInt64(0);
  return isInWarp() ? code.CreateUDiv(threadInGrid(code), threads(code)) : block(code);
}

Ir Kernel::laneMask(IRBuilderBase& code) const {
  if (!isInWarp() || image.teamSize == kWarp)
    return code.getInt32(~0U);
  Ir first = code.CreateAnd(code.CreateTrunc(threadInBlock(code), code.getInt32Ty()), kWarp - image.teamSize);
  return code.CreateShl(code.getInt32((1U << image.teamSize) - 1), first);
}

void Kernel::forEachTile(IRBuilderBase& code, function_ref<void(Ir)> body) {
  if (isWholeGrid()) {
    body(code.getInt64(0));
  } else {
    Ir teams = code.CreateUDiv(code.CreateMul(blocks(code), blockSize(code)), threads(code));
    forRange(code, team(code), parameter({Parameter::Tiles}), teams, [&](Ir tile) {
      mayStop(code);
      body(tile);
    });
  }
  code.CreateRetVoid();
}

void Kernel::shareOut(IRBuilderBase& code, Ir count, function_ref<void(Ir)> body) {
  SaveAndRestore inside(isInSection_, true);
  auto* constant = dyn_cast<ConstantInt>(count);
  int64_t most = constant ? constant->getSExtValue() : INT64_MAX, size = image.teamSize;
  auto element = [&](Ir index, int64_t round) {
    body(mark(code, Marker::Element, {index, code.getInt64(round)}, code.getInt64Ty()));
  };
  mark(code, Marker::Begin, code.getInt64(most));
  if (isWholeGrid() || most > kMostUnrolledRounds * size) {
    forRange(code, rank(code), count, threads(code), [&](Ir index) { element(index, -1); });
  } else {
    for (int64_t round = 0; round * size < most; ++round) {
      Ir index = code.CreateAdd(rank(code), code.getInt64(round * size));
      if ((round + 1) * size <= most)
        element(index, round);
      else
        when(code, code.CreateICmpSLT(index, count), [&] { element(index, round); });
    }
  }
  mark(code, Marker::End);
}

void Kernel::signal(IRBuilderBase& code, int64_t offset, Ir value) {
  code.CreateStore(value, code.CreatePtrAdd(parameter({Parameter::Signals}), code.getInt64(offset)),
                   /*isVolatile=*/true);
}

void Kernel::signalStop(IRBuilderBase& code) { signal(code, offsetof(Signals, stop), code.getInt32(1)); }

void Kernel::signalFailure(IRBuilderBase& code) {
  signal(code, offsetof(Signals, failed), code.getInt32(1));
  signalStop(code);
}

void Kernel::giveUpIf(IRBuilderBase& code, Ir condition, function_ref<void()> lastWords) {
  BasicBlock *leave = newBlock(code), *stay = newBlock(code);
  code.CreateCondBr(condition, leave, stay, MDBuilder(code.getContext()).createUnlikelyBranchWeights());
  code.SetInsertPoint(leave);
  if (lastWords)
    lastWords();
  signalStop(code);
  code.CreateRetVoid();
  code.SetInsertPoint(stay);
}

} // namespace tensorspool::cuda
