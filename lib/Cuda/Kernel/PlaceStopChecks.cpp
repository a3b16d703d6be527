// A kernel ends early if another of its threads has failed, or at Ctrl-C. The flag lies in the host's memory
// and is slow to read, so each step of a loop only counts its work down, and reads the flag when that runs
// out.
#include "Kernel.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

namespace tensorspool::cuda {

using namespace llvm;

namespace {

/// In instructions of one thread.
constexpr int64_t kWorkBetweenChecks = 1 << 20, kLongestUnchecked = 1 << 19;
/// A guess at the steps of an op's own loop, and at what a step of the whole grid waits for memory and
/// barriers.
constexpr int64_t kLikelySteps = 64, kWorkOfGridStep = 1 << 12;

struct Planner {
  /// The work of the loop that none of its checks counts.
  int64_t plan(const Loop& loop) {
    int64_t step = 0;
    SmallVector<CallInst*> markers;
    for (BasicBlock* block : loop.blocks())
      if (loops.getLoopFor(block) == &loop)
        for (Instruction& instruction : *block) {
          ++step;
          if (kernel.is(&instruction, Marker::Step))
            markers.push_back(cast<CallInst>(&instruction));
        }
    for (const Loop* inner : loop)
      step += plan(*inner);
    step =
        std::min(step + (kernel.isWholeGrid() && !markers.empty() ? kWorkOfGridStep : 0), kWorkBetweenChecks);
    int64_t steps = evolution.getSmallConstantMaxTripCount(&loop);
    if (steps > 0 && steps * step <= kLongestUnchecked)
      return steps * step;
    if (markers.empty())
      return kLikelySteps * step;
    // The first is at the start of the step.
    work[*min_element(markers, [&](CallInst* a, CallInst* b) { return dominators.dominates(a, b); })] = step;
    return 0;
  }

  const Kernel& kernel;
  const LoopInfo& loops;
  const DominatorTree& dominators;
  ScalarEvolution& evolution;
  DenseMap<CallInst*, int64_t> work{};
};

/// The same answer for all threads of the team, whenever the flag changes.
Ir mustStop(Kernel& kernel, IRBuilderBase& code) {
  auto read = [&](Ir address) { return code.CreateLoad(code.getInt32Ty(), address, /*isVolatile=*/true); };
  Ir flag = kernel.parameter({Parameter::Signals});
  if (kernel.isWholeGrid()) {
    Ir copy = code.CreateConstGEP1_64(code.getInt32Ty(), kernel.parameter({Parameter::Barrier}), 1);
    kernel.mark(code, Marker::Barrier);
    when(code, code.CreateIsNull(kernel.rank(code)),
         [&] { code.CreateStore(read(flag), copy, /*isVolatile=*/true); });
    kernel.mark(code, Marker::Barrier);
    return code.CreateIsNotNull(read(copy));
  }
  Ir isSet = code.CreateIsNotNull(read(flag));
  if (kernel.isOneThread())
    return isSet;
  return kernel.isInWarp()
             ? code.CreateIntrinsic(Intrinsic::nvvm_vote_any_sync, {kernel.laneMask(code), isSet})
             : code.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_red_or_aligned_all,
                                    {code.getInt32(0), isSet});
}

} // namespace

void placeStopChecks(Kernel& kernel, FunctionAnalysisManager& analyses) {
  Function& function = *kernel.function;
  Planner planner{kernel, analyses.getResult<LoopAnalysis>(function),
                  analyses.getResult<DominatorTreeAnalysis>(function),
                  analyses.getResult<ScalarEvolutionAnalysis>(function)};
  for (const Loop* loop : planner.loops)
    planner.plan(*loop);
  IntegerType* type = Type::getInt32Ty(function.getContext());
  Constant* full = ConstantInt::get(type, kWorkBetweenChecks);
  AllocaInst* budget = kernel.variable(type, full);
  for (CallInst* marker : kernel.all(Marker::Step))
    replace(marker, [&](IRBuilderBase& code) {
      if (int64_t work = planner.work.lookup(marker)) {
        Ir left = code.CreateSub(code.CreateLoad(type, budget), code.getInt32(work));
        code.CreateStore(left, budget);
        when(
            code, code.CreateIsNeg(left),
            [&] {
              code.CreateStore(full, budget);
              kernel.giveUpIf(code, mustStop(kernel, code));
            },
            /*isRare=*/true);
      }
      return nullptr;
    });
}

} // namespace tensorspool::cuda
