// Decides where each piece of a team's memory lies:
//
//     registers     if it is small, and each thread keeps to its own elements
//     on the chip   if a group's threads read each other's elements, while there is room
//     a workspace   otherwise. With a thread for each tile, a warp's threads take turns at each element, so
//                   that their accesses are neighbours.
#include "Accesses.h"

#include <llvm/ADT/SetVector.h>

namespace tensorspool::cuda {

using namespace llvm;

namespace {

constexpr int64_t kMostPrivateBytes = 512;

std::optional<int64_t> bytesOf(const CallInst* memory) {
  const auto* bytes = dyn_cast<ConstantInt>(memory->getArgOperand(0));
  return bytes ? std::optional(bytes->getSExtValue()) : std::nullopt;
}

void setAddress(const Access& access, function_ref<Ir(IRBuilderBase&, Ir)> change) {
  IRBuilder code(access.instruction);
  Use& address = access.instruction->getOperandUse(isa<StoreInst>(access.instruction) ? 1 : 0);
  address = change(code, address);
}

Ir privateBytes(Kernel& kernel, int64_t bytes) {
  return kernel.variable(ArrayType::get(Type::getInt8Ty(kernel.function->getContext()), bytes));
}

/// Each thread keeps its own elements, one for each round.
bool moveToRegisters(Kernel& kernel, ArrayRef<Access> accesses) {
  int64_t size = accesses.front().elementBytes, rounds = 0;
  for (const Access& access : accesses) {
    if (access.isAmbiguous || access.round < 0 || access.elementBytes != size)
      return false;
    rounds = std::max(rounds, access.round + 1);
  }
  Ir own = privateBytes(kernel, rounds * size);
  for (const Access& access : accesses)
    setAddress(access, [&](IRBuilderBase& code, Ir) {
      return code.CreatePtrAdd(own, code.getInt64(access.round * size + access.within));
    });
  return true;
}

Ir placeInWorkspace(Kernel& kernel, IRBuilderBase& code, CallInst* memory, ArrayRef<Access> accesses) {
  std::optional<int64_t> bytes = bytesOf(memory);
  int index = kernel.addWorkspace(bytes.value_or(0));
  Ir capacity =
      bytes ? code.getInt64(kernel.image.workspaces[index]) : kernel.parameter({Parameter::Capacity, index});
  if (Ir wanted = memory->getArgOperand(0); !bytes)
    kernel.giveUpIf(code, code.CreateICmpSGT(wanted, capacity), [&] {
      kernel.signal(code, offsetof(runtime::cuda::Signals, wanted) + index * sizeof(int64_t), wanted);
    });
  Ir start = kernel.parameter({Parameter::Workspace, index}), team = kernel.team(code);
  bool interleaves =
      kernel.isOneThread() && !accesses.empty() && all_of(accesses, [&](const Access& access) {
        return !access.isAmbiguous && widthOf(access.instruction) == widthOf(accesses.front().instruction);
      });
  if (!interleaves)
    return code.CreatePtrAdd(start, code.CreateMul(team, capacity));
  Ir lane = code.CreateAnd(team, kWarp - 1), ofWarp = code.CreateMul(code.CreateSub(team, lane), capacity);
  Ir first = code.CreatePtrAdd(
      start,
      code.CreateAdd(ofWarp, code.CreateMul(lane, code.getInt64(widthOf(accesses.front().instruction)))));
  for (const Access& access : accesses)
    setAddress(access, [&](IRBuilderBase& there, Ir address) {
      Ir offset = bytesBetween(there, memory, address);
      return there.CreatePtrAdd(memory, there.CreateMul(offset, there.getInt64(kWarp)));
    });
  return first;
}

/// Whether a thread's memory can end up in its registers, once the loops of its ops are unrolled.
bool fitsRegisters(int64_t bytes, ArrayRef<Access> accesses) {
  return bytes <= kMostPrivateBytes && all_of(accesses, [&](const Access& access) {
           return !access.movesWithSteps || bytes <= native::kMostSelected * widthOf(access.instruction);
         });
}

void place(Kernel& kernel, CallInst* memory, ArrayRef<Access> accesses) {
  int64_t bytes = alignTo(bytesOf(memory).value_or(INT32_MAX), 16);
  int64_t teams = kernel.isWholeGrid() ? 0 : kernel.image.blockSize / kernel.image.teamSize;
  auto addressIn = [&](IRBuilderBase& code) -> Ir {
    if (accesses.empty() && (bytesOf(memory) || memory->use_empty()))
      return privateBytes(kernel, 1);
    if (kernel.isOneThread() && fitsRegisters(bytes, accesses))
      return privateBytes(kernel, bytes);
    if (kernel.isOneThread() || kernel.isWholeGrid() ||
        bytes > (kMostSharedBytes - kernel.sharedBytes) / teams)
      return placeInWorkspace(kernel, code, memory, accesses);
    Ir team = code.CreateUDiv(kernel.threadInBlock(code), code.getInt64(kernel.image.teamSize));
    return code.CreatePtrAdd(kernel.sharedMemory(teams * bytes), code.CreateMul(team, code.getInt64(bytes)));
  };
  if (!bytesOf(memory))
    return replace(memory, addressIn);
  // The entry block must stay whole, for its variables to become registers.
  IRBuilder code(memory);
  memory->replaceAllUsesWith(addressIn(code));
  memory->eraseFromParent();
}

void leaveStoresToFirstThread(Kernel& kernel, const Accesses& accesses) {
  SetVector<Instruction*> stores;
  for (const auto& entry : accesses)
    for (const Access& access : entry.second)
      if (!access.section && isa<StoreInst>(access.instruction))
        stores.insert(access.instruction);
  for (Instruction* store : stores)
    replace(store, [&](IRBuilderBase& code) {
      when(code, code.CreateIsNull(kernel.rank(code)), [&] { code.Insert(store->clone()); });
      return nullptr;
    });
}

} // namespace

void placeMemory(Kernel& kernel, FunctionAnalysisManager& analyses) {
  Accesses accesses = findAccesses(kernel, analyses);
  if (!kernel.isOneThread()) {
    accesses.remove_if([&](const auto& entry) {
      return kernel.is(entry.first, Marker::Memory) && moveToRegisters(kernel, entry.second);
    });
    placeBarriers(kernel, accesses);
  }
  SmallVector<CallInst*> memories = kernel.all(Marker::Memory);
  stable_sort(memories, [](CallInst* a, CallInst* b) { return bytesOf(a) < bytesOf(b); });
  for (CallInst* memory : memories)
    place(kernel, memory, accesses.lookup(memory));
  if (!kernel.isOneThread())
    leaveStoresToFirstThread(kernel, accesses);

  for (CallInst* element : kernel.all(Marker::Element))
    element->replaceAllUsesWith(element->getArgOperand(0));
  for (Marker marker : {Marker::Element, Marker::Begin, Marker::End})
    for (CallInst* call : kernel.all(marker))
      call->eraseFromParent();
}

} // namespace tensorspool::cuda
