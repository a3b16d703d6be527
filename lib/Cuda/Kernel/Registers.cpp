// What lets small tensors, and a loop's weights, stay in registers.
#include "Kernel.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>

namespace tensorspool::cuda {

using namespace llvm;

namespace {

/// In instructions.
constexpr int64_t kLongestUnrolled = 2048;
/// Of the 255 registers that a thread can have. A thread with a row to itself needs more of them for the row.
constexpr int64_t kWeightsOfGroup = 128, kWeightsOfThread = 32;
constexpr int kLargestBlockWithWeights = 256;

/// The loop's length once it is unrolled, if that is asked for.
std::optional<int64_t> markIfShort(Loop& loop, const LoopInfo& loops, ScalarEvolution& evolution) {
  int64_t length = 0;
  for (Loop* inner : loop)
    length += markIfShort(*inner, loops, evolution).value_or(kLongestUnrolled + 1);
  for (const BasicBlock* block : loop.blocks())
    length += loops.getLoopFor(block) == &loop ? block->size() : 0;
  length *= evolution.getSmallConstantTripCount(&loop);
  if (length == 0 || length > kLongestUnrolled)
    return std::nullopt;
  LLVMContext& context = loop.getHeader()->getContext();
  loop.setLoopID(makePostTransformationMetadata(
      context, loop.getLoopID(), {}, MDNode::get(context, MDString::get(context, "llvm.loop.unroll.full"))));
  return length;
}

/// Empty unless all are loads and stores of whole numbers of one size.
SmallVector<Instruction*> accessesOf(AllocaInst* array) {
  SmallVector<Instruction*> accesses, addresses{array};
  while (!addresses.empty())
    for (Use& use : addresses.pop_back_val()->uses()) {
      auto* user = cast<Instruction>(use.getUser());
      if (isa<GetElementPtrInst>(user))
        addresses.push_back(user);
      else if (getLoadStorePointerOperand(user) == use.get())
        accesses.push_back(user);
      else
        return {};
    }
  bool areAlike = all_of(accesses, [&](Instruction* access) {
    return widthOf(access) == widthOf(accesses[0]) && getLoadStoreAlignment(access) >= widthOf(access);
  });
  return areAlike ? accesses : SmallVector<Instruction*>();
}

} // namespace

/// Registers have no addresses, so a short array that is indexed would go to slow memory. Each of its
/// elements is compared with the index instead.
void indexBySelecting(Function& function) {
  for (Instruction* instruction :
       filter_to_vector(make_pointer_range(function.getEntryBlock()), IsaPred<AllocaInst>)) {
    auto* array = cast<AllocaInst>(instruction);
    for (Instruction* access : accessesOf(array)) {
      const DataLayout& layout = function.getDataLayout();
      Type* type = getLoadStoreType(access);
      int64_t size = layout.getTypeStoreSize(type), bytes = *array->getAllocationSize(layout);
      Ir address = getLoadStorePointerOperand(access);
      if (bytes > native::kMostSelected * size || address->getPointerOffsetFrom(array, layout))
        continue;
      IRBuilder code(access);
      Ir offset = code.CreateTrunc(bytesBetween(code, array, address), code.getInt32Ty()), found = nullptr;
      for (int64_t at = 0; at + size <= bytes; at += size) {
        Ir place = code.CreatePtrAdd(array, code.getInt64(at)),
           isMeant = code.CreateICmpEQ(offset, code.getInt32(at));
        Ir old = code.CreateFreeze(code.CreateLoad(type, place));
        if (auto* store = dyn_cast<StoreInst>(access))
          code.CreateStore(code.CreateSelect(isMeant, store->getValueOperand(), old), place);
        else
          found = found ? code.CreateSelect(isMeant, old, found) : old;
      }
      if (found)
        access->replaceAllUsesWith(found);
      access->eraseFromParent();
    }
  }
}

void markShortLoops(Function& function, FunctionAnalysisManager& analyses) {
  LoopInfo& loops = analyses.getResult<LoopAnalysis>(function);
  for (Loop* loop : loops)
    markIfShort(*loop, loops, analyses.getResult<ScalarEvolutionAnalysis>(function));
}

/// LLVM leaves such a load in its loop if a check comes before it, as the address may then be wrong. Here it
/// is kept within the tensor, which changes only addresses that the loop would not have read.
void keepWeightsInRegisters(const Kernel& kernel, FunctionAnalysisManager& analyses) {
  const LoopInfo& loops = analyses.getResult<LoopAnalysis>(*kernel.function);
  int64_t room =
      kernel.isOneThread() || kernel.isWholeGrid() || kernel.image.blockSize > kLargestBlockWithWeights
          ? kWeightsOfThread
          : kWeightsOfGroup;
  SmallVector<LoadInst*> loads;
  for (Instruction& instruction : instructions(kernel.function))
    if (isa<LoadInst>(instruction) && loops.getLoopDepth(instruction.getParent()) > 1)
      loads.push_back(cast<LoadInst>(&instruction));
  stable_sort(loads, [&](LoadInst* a, LoadInst* b) {
    return loops.getLoopDepth(a->getParent()) > loops.getLoopDepth(b->getParent());
  });
  for (LoadInst* load : loads) {
    auto* tensor = dyn_cast<Argument>(getUnderlyingObject(load->getPointerOperand(), /*MaxLookup=*/0));
    int64_t size = widthOf(load);
    int64_t last = (tensor ? kernel.inputBytes(kernel.image.parameters[tensor->getArgNo()]) : -1) - size;
    const Loop* outermost = nullptr;
    bool moved = false;
    for (const Loop* loop = loops.getLoopFor(load->getParent());
         last >= 0 && room > 0 && loop && loop->getLoopPreheader() &&
         loop->makeLoopInvariant(load->getPointerOperand(), moved);
         loop = loop->getParentLoop())
      outermost = loop;
    if (!outermost)
      continue;
    room -= divideCeil(size, 4);
    load->moveBefore(outermost->getLoopPreheader()->getTerminator()->getIterator());
    load->dropUBImplyingAttrsAndMetadata();
    IRBuilder code(load);
    Ir offset = code.CreateFreeze(bytesBetween(code, tensor, load->getPointerOperand()));
    offset = code.CreateBinaryIntrinsic(Intrinsic::umin, offset, code.getInt64(last));
    load->setOperand(0, code.CreatePtrAdd(tensor, code.CreateAnd(offset, -load->getAlign().value())));
  }
}

} // namespace tensorspool::cuda
