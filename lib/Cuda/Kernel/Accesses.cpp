#include "Accesses.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

#include <set>

namespace tensorspool::cuda {

using namespace llvm;

namespace {

/// Whether the pointer is where a piece of memory starts, whichever piece that is.
bool isStart(Ir pointer, SmallPtrSetImpl<Ir>& seen) {
  auto* choice = dyn_cast<PHINode>(pointer);
  if (!choice)
    return isa<CallInst>(pointer);
  return !seen.insert(choice).second ||
         all_of(choice->incoming_values(), [&](Ir each) { return isStart(each, seen); });
}

void findOwnElement(const Kernel& kernel, ScalarEvolution& evolution, Access& access) {
  const SCEV* address = evolution.getSCEV(getLoadStorePointerOperand(access.instruction));
  const auto* base = dyn_cast<SCEVUnknown>(evolution.getPointerBase(address));
  if (SmallPtrSet<Ir, 4> seen; !base || !isStart(base->getValue(), seen))
    return;
  const SCEV* offset = evolution.removePointerBase(address);
  auto takeConstant = [&]<class Formula>(int64_t otherwise) {
    const auto* formula = dyn_cast<Formula>(offset);
    if (!formula || formula->getNumOperands() != 2 || !isa<SCEVConstant>(formula->getOperand(0)))
      return otherwise;
    offset = formula->getOperand(1);
    return cast<SCEVConstant>(formula->getOperand(0))->getAPInt().getSExtValue();
  };
  int64_t within = takeConstant.operator()<SCEVAddExpr>(0), bytes = takeConstant.operator()<SCEVMulExpr>(1);
  int64_t size = widthOf(access.instruction);
  const auto* element = dyn_cast<SCEVUnknown>(offset);
  if (!element || !kernel.is(element->getValue(), Marker::Element) || within < 0 || within + size > bytes)
    return;
  access.elementBytes = bytes;
  access.within = within;
  access.round = cast<ConstantInt>(cast<CallInst>(element->getValue())->getArgOperand(1))->getSExtValue();
}

bool movesWithSteps(ScalarEvolution& evolution, Instruction* access) {
  const SCEV* offset = evolution.removePointerBase(evolution.getSCEV(getLoadStorePointerOperand(access)));
  return SCEVExprContains(offset, [&](const SCEV* part) {
    const auto* counter = dyn_cast<SCEVAddRecExpr>(part);
    // A step of the user's loop has checks, and so several exits.
    return isa<SCEVUnknown>(part) ||
           (counter && evolution.getSmallConstantTripCount(counter->getLoop()) == 0);
  });
}

void addAccess(const Kernel& kernel, ScalarEvolution& evolution, Access access, Accesses& accesses) {
  SmallVector<const Value*> objects;
  getUnderlyingObjects(getLoadStorePointerOperand(access.instruction), objects, nullptr, /*MaxLookup=*/0);
  access.isAmbiguous = objects.size() > 1;
  access.movesWithSteps = kernel.isOneThread() && movesWithSteps(evolution, access.instruction);
  if (access.section)
    findOwnElement(kernel, evolution, access);
  for (const Value* object : objects) {
    const Parameter* parameter = kernel.parameterOf(object);
    bool isOutput =
        parameter && parameter->kind == Parameter::Address && kernel.operands[parameter->index].isWritten;
    if (!isOutput && !kernel.is(object, Marker::Memory)) {
      bool isRead = isa<LoadInst>(access.instruction) && (parameter || isa<GlobalVariable>(object));
      if (!isRead && (access.isAmbiguous || !isa<AllocaInst>(object)))
        refuse("it uses memory that only the CPU's runtime has");
      continue;
    }
    accesses[const_cast<CallInst*>(cast<CallInst>(object))].push_back(access);
  }
}

/// What some threads have done to a piece of memory since the last barrier.
struct Touch {
  /// Otherwise `toucher` is the bytes of the element that each thread has to itself.
  static constexpr int64_t kAnyThread = 0, kFirstThread = -1;
  auto operator<=>(const Touch&) const = default;

  bool racesWith(const Touch& other) const {
    return memory == other.memory && (writes || other.writes) &&
           (toucher == kAnyThread || toucher != other.toucher);
  }

  CallInst* memory;
  bool writes;
  int64_t toucher;
};
using Touches = std::set<Touch>;

bool race(const Touches& earlier, const Touches& later) {
  return any_of(later, [&](const Touch& next) {
    return any_of(earlier, [&](const Touch& touch) { return touch.racesWith(next); });
  });
}

} // namespace

Accesses findAccesses(const Kernel& kernel, FunctionAnalysisManager& analyses) {
  ScalarEvolution& evolution = analyses.getResult<ScalarEvolutionAnalysis>(*kernel.function);
  Accesses accesses;
  DenseMap<BasicBlock*, CallInst*> sections;
  for (BasicBlock* block : ReversePostOrderTraversal(kernel.function)) {
    CallInst* section = sections.lookup(block);
    for (Instruction& instruction : *block) {
      auto* call = dyn_cast<CallInst>(&instruction);
      if (kernel.is(&instruction, Marker::Begin) || kernel.is(&instruction, Marker::End))
        section = section ? nullptr : call;
      else if (isa<LoadInst, StoreInst>(instruction) && !instruction.isVolatile())
        addAccess(kernel, evolution, {&instruction, section}, accesses);
      else if (call &&
               (isa<MemIntrinsic>(call) || call->getCalledFunction()->getName().starts_with("tensorspool_")))
        refuse("it calls the CPU's runtime");
      else if (section && isa<ReturnInst>(instruction))
        refuse("one of its ops checks each element by itself");
    }
    for (BasicBlock* next : successors(block))
      if (sections.try_emplace(next, section).first->second != section)
        refuse("one of its ops checks each element by itself");
  }
  return accesses;
}

void measureGrid(Kernel& kernel, FunctionAnalysisManager& analyses) {
  if (!kernel.isWholeGrid())
    return;
  const LoopInfo& loops = analyses.getResult<LoopAnalysis>(*kernel.function);
  SmallPtrSet<const Loop*, 8> ofSteps;
  for (const CallInst* step : kernel.all(Marker::Step))
    ofSteps.insert(loops.getLoopFor(step->getParent()));
  // Threads that no step has work for would only make its barriers slower.
  int64_t widest[2] = {};
  for (const CallInst* section : kernel.all(Marker::Begin)) {
    int64_t& width = widest[loops.getLoopFor(section->getParent()) != nullptr];
    width = std::max(width, cast<ConstantInt>(section->getArgOperand(0))->getSExtValue());
  }
  kernel.image.width = widest[widest[1] > 0];
  // The whole grid would wait while each of its threads goes through all of a tensor.
  for (const auto& entry : findAccesses(kernel, analyses))
    for (const Access& access : entry.second)
      if (const Loop* loop = loops.getLoopFor(access.instruction->getParent());
          loop && !access.section && !ofSteps.contains(loop))
        refuse("one of its ops cannot be shared among threads");
}

void placeBarriers(Kernel& kernel, const Accesses& accesses) {
  // A section counts as one instruction, since its threads cannot wait inside it.
  DenseMap<Instruction*, Touches> touches;
  for (const auto& [memory, each] : accesses)
    for (const Access& access : each) {
      bool writes = isa<StoreInst>(access.instruction);
      touches[access.section ? access.section : access.instruction].insert(
          {memory, writes, !access.section && writes ? Touch::kFirstThread : access.elementBytes});
    }

  DenseMap<BasicBlock*, Touches> atStart;
  ReversePostOrderTraversal blocks(kernel.function);
  for (bool grew = true; std::exchange(grew, false);)
    for (BasicBlock* block : blocks) {
      Touches pending = atStart[block];
      for (Instruction& instruction : *block) {
        auto own = touches.find(&instruction);
        bool races = own != touches.end() && race(pending, own->second);
        if (IRBuilder code(&instruction); races)
          kernel.mark(code, Marker::Barrier);
        if (races || kernel.is(&instruction, Marker::Barrier))
          pending.clear();
        if (own != touches.end())
          pending.insert(own->second.begin(), own->second.end());
      }
      for (BasicBlock* next : successors(block))
        for (const Touch& touch : pending)
          grew |= atStart[next].insert(touch).second;
    }
}

} // namespace tensorspool::cuda
