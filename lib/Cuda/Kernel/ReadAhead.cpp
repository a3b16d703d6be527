// A loop that walks through a sequence or a tape would wait for memory at each step, as a batch seldom has
// enough rows to hide that. So a thread loads the elements of several steps at once, and keeps them on the
// chip. A prefetch instruction would bring them only as far as the L2 cache.
#include "Kernel.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/ScalarEvolutionExpander.h>

namespace tensorspool::cuda {

using namespace llvm;

namespace {

constexpr int64_t kMostSteps = 16, kFewestSteps = 4;
/// What a thread has in flight. Each word takes a register until it arrives.
constexpr int64_t kMostBytesOfThread = 192;
/// A tensor that is no larger stays in the cache anyway.
constexpr int64_t kCachedBytes = 16 << 10;
/// Of each queue. No wider number is read ahead.
constexpr int64_t kAlignment = 8;

/// The parameter for the size of the memory at this one, if that may be large.
std::optional<Parameter> sizeOfLarge(const Kernel& kernel, const Parameter& address) {
  if (int64_t bytes = kernel.inputBytes(address); bytes >= 0 && bytes <= kCachedBytes)
    return {};
  if (address.kind == Parameter::Address)
    return {{Parameter::OperandBytes, address.index}};
  if (address.kind == Parameter::Workspace)
    return {{Parameter::WorkspaceBytes, address.index}};
  return {};
}

/// A load of `memory + first + step * stride`.
struct Stream {
  LoadInst* load;
  Ir memory, bytes, first, stride;
  int64_t place = 0; ///< Of its queue, in the thread's part of the chip's memory.
};

/// Streams that are refilled together, at the start of a block that runs at each step or at none.
struct Batch {
  BasicBlock *block, *beforeLoop;
  SmallVector<Stream> streams;
  Ir lastStep = nullptr;
  int64_t steps = 0;
};

/// LLVM leaves a counter inside its extension if it has learnt only later that the counter cannot wrap.
struct WidenCounters : SCEVRewriteVisitor<WidenCounters> {
  using SCEVRewriteVisitor::SCEVRewriteVisitor;

  const SCEV* visitZeroExtendExpr(const SCEVZeroExtendExpr* wide) {
    const auto* counter = dyn_cast<SCEVAddRecExpr>(wide->getOperand());
    if (!counter || !counter->isAffine() || !counter->hasNoUnsignedWrap())
      return wide;
    return SE.getAddRecExpr(SE.getZeroExtendExpr(counter->getStart(), wide->getType()),
                            SE.getZeroExtendExpr(counter->getStepRecurrence(SE), wide->getType()),
                            counter->getLoop(), SCEV::FlagAnyWrap);
  }
};

class Planner {
public:
  Planner(const Kernel& kernel, FunctionAnalysisManager& analyses)
      : kernel_(kernel), loops_(analyses.getResult<LoopAnalysis>(*kernel.function)),
        dominators_(analyses.getResult<DominatorTreeAnalysis>(*kernel.function)),
        evolution_(analyses.getResult<ScalarEvolutionAnalysis>(*kernel.function)),
        expander_(evolution_, "ahead") {}

  /// The batches, and the bytes that each thread needs for them.
  std::pair<std::vector<Batch>, int64_t> run() {
    for (const Loop* overTiles : loops_)
      for (const Loop* loop : *overTiles)
        plan(*loop, 0);
    return {std::move(batches_), bytes_};
  }

private:
  /// Loops that are not inside each other use the same memory, from `place` on.
  void plan(const Loop& loop, int64_t place) {
    MapVector<BasicBlock*, Batch> found;
    // An inner loop without branches is mostly that of a product, which NVIDIA's compiler unrolls well.
    if ((loop.getNumBlocks() > 1 || loop.getLoopDepth() == 2) && loop.isLoopSimplifyForm())
      for (BasicBlock* block : loop.blocks())
        if (BasicBlock* start = startFor(block, loop))
          for (Instruction& instruction : *block)
            if (std::optional<Stream> stream = streamOf(dyn_cast<LoadInst>(&instruction), loop))
              found.try_emplace(start, start, loop.getLoopPreheader())
                  .first->second.streams.push_back(*stream);
    for (Batch& batch : make_second_range(found)) {
      int64_t width = 0,
              room = (kMostSharedBytes - kernel_.sharedBytes) / kernel_.image.blockSize - kAlignment - place;
      for (const Stream& stream : batch.streams)
        width += alignTo(widthOf(stream.load), sizeof(int32_t));
      batch.steps = std::min(std::min(room, kMostBytesOfThread) / width, kMostSteps);
      if (unsigned most = evolution_.getSmallConstantMaxTripCount(&loop))
        batch.steps = std::min<int64_t>(batch.steps, most);
      if (batch.steps < kFewestSteps)
        continue;
      batch.steps = std::bit_floor<uint64_t>(batch.steps);
      const SCEV* last = evolution_.getSymbolicMaxBackedgeTakenCount(&loop);
      if (!isa<SCEVCouldNotCompute>(last) && last->getType()->getIntegerBitWidth() <= 64)
        batch.lastStep =
            before(loop, evolution_.getNoopOrZeroExtend(last, batch.streams[0].first->getType()));
      for (Stream& stream : batch.streams)
        stream.place = std::exchange(place, place + alignTo(batch.steps * widthOf(stream.load), kAlignment));
      bytes_ = std::max(bytes_, place);
      batches_.push_back(std::move(batch));
    }
    for (const Loop* inner : loop)
      plan(*inner, place);
  }

  BasicBlock* startFor(BasicBlock* block, const Loop& loop) const {
    auto isInEachStep = [&](BasicBlock* each) {
      return each && loops_.getLoopFor(each) == &loop && dominators_.dominates(each, loop.getLoopLatch());
    };
    if (isInEachStep(block))
      return loop.getHeader();
    BasicBlock* test = block->getSinglePredecessor();
    auto* branch = isInEachStep(test) ? dyn_cast<BranchInst>(test->getTerminator()) : nullptr;
    return branch && branch->isConditional() && loop.isLoopInvariant(branch->getCondition()) ? block
                                                                                             : nullptr;
  }

  /// Null if it cannot be computed there.
  Ir before(const Loop& loop, const SCEV* value) {
    Instruction* end = loop.getLoopPreheader()->getTerminator();
    return expander_.isSafeToExpandAt(value, end) ? expander_.expandCodeFor(value, nullptr, end) : nullptr;
  }

  const SCEV* addressOf(Instruction* access) const {
    return WidenCounters(evolution_).visit(evolution_.getSCEV(getLoadStorePointerOperand(access)));
  }

  /// Whether the loop could change an element before the step that loads it.
  bool mayChange(LoadInst* load, Ir memory, const SCEVAddRecExpr* address, const Loop& loop) const {
    // The barrier after another thread's store may lie inside the loop.
    if (!kernel_.isOneThread())
      return true;
    const auto* stride = dyn_cast<SCEVConstant>(address->getStepRecurrence(evolution_));
    for (BasicBlock* block : loop.blocks())
      for (Instruction& instruction : *block) {
        auto* store = dyn_cast<StoreInst>(&instruction);
        if (!store && isa<MemIntrinsic>(instruction))
          return true;
        Ir target = store ? getUnderlyingObject(store->getPointerOperand(), /*MaxLookup=*/0) : nullptr;
        if (!store || (target != memory && isa<Argument, AllocaInst>(target)))
          continue;
        if (addressOf(store) != address || !dominators_.dominates(load, store) || !stride ||
            stride->getAPInt().abs().ult(std::max(widthOf(load), widthOf(store))))
          return true;
      }
    return false;
  }

  std::optional<Stream> streamOf(LoadInst* load, const Loop& loop) {
    if (!load || !load->isSimple() || widthOf(load) > kAlignment)
      return {};
    const auto* address = dyn_cast<SCEVAddRecExpr>(addressOf(load));
    if (!address || address->getLoop() != &loop || !address->isAffine())
      return {};
    const auto* base = dyn_cast<SCEVUnknown>(evolution_.getPointerBase(address));
    auto* memory = base ? dyn_cast<Argument>(base->getValue()) : nullptr;
    const std::vector<Parameter>& parameters = kernel_.image.parameters;
    std::optional<Parameter> size =
        memory ? sizeOfLarge(kernel_, parameters[memory->getArgNo()]) : std::nullopt;
    auto bytes = size ? find(parameters, *size) : parameters.end();
    if (bytes == parameters.end() || (!memory->onlyReadsMemory() && mayChange(load, memory, address, loop)))
      return {};
    Stream stream{load, memory, kernel_.function->getArg(bytes - parameters.begin()),
                  before(loop, evolution_.removePointerBase(address->getStart())),
                  before(loop, address->getStepRecurrence(evolution_))};
    return stream.first && stream.stride ? std::optional(stream) : std::nullopt;
  }

  const Kernel& kernel_;
  const LoopInfo& loops_;
  const DominatorTree& dominators_;
  ScalarEvolution& evolution_;
  SCEVExpander expander_;
  std::vector<Batch> batches_;
  int64_t bytes_ = 0;
};

/// Each stream has a queue with an element for each of the batch's steps. Near the end of the loop or of a
/// stream's memory, only the last element is filled. A step that would read outside the memory fails first.
void emit(Kernel& kernel, const Batch& batch, Ir ownMemory) {
  IRBuilder code(batch.beforeLoop->getTerminator());
  AllocaInst *nextStep = kernel.variable(code.getInt64Ty()), *position = kernel.variable(code.getInt32Ty());
  Ir lastPosition = code.getInt32(batch.steps - 1);
  code.CreateStore(code.getInt64(0), nextStep);
  code.CreateStore(lastPosition, position);
  auto read = [&](AllocaInst* variable) { return code.CreateLoad(variable->getAllocatedType(), variable); };
  auto slotOf = [&](const Stream& stream, Ir index) {
    return code.CreateGEP(stream.load->getType(), code.CreatePtrAdd(ownMemory, code.getInt32(stream.place)),
                          index);
  };
  auto offsetOf = [&](const Stream& stream, Ir step, int64_t ahead) {
    return code.CreateAdd(code.CreateAdd(stream.first, code.CreateMul(step, stream.stride)),
                          code.CreateMul(code.getInt64(ahead), stream.stride));
  };
  auto isInside = [&](const Stream& stream, Ir offset) {
    return code.CreateAnd(
        code.CreateIsNotNeg(offset),
        code.CreateICmpSLE(offset, code.CreateSub(stream.bytes, code.getInt64(widthOf(stream.load)))));
  };
  auto load = [&](const Stream& stream, Ir offset) {
    return code.CreateAlignedLoad(stream.load->getType(), code.CreatePtrAdd(stream.memory, offset),
                                  stream.load->getAlign());
  };
  auto refill = [&] {
    Ir step = read(nextStep), end = code.CreateAdd(step, code.getInt64(batch.steps));
    Ir isFull = batch.lastStep ? code.CreateICmpULE(code.CreateSub(end, code.getInt64(1)), batch.lastStep)
                               : code.getTrue();
    // With the second inside too, the stride is too small to wrap around.
    for (const Stream& stream : batch.streams)
      for (int64_t ahead : {int64_t{0}, int64_t{1}, batch.steps - 1})
        isFull = code.CreateAnd(isFull, isInside(stream, offsetOf(stream, step, ahead)));
    isFull = code.CreateFreeze(isFull);
    code.CreateStore(code.CreateSelect(isFull, end, code.CreateAdd(step, code.getInt64(1))), nextStep);
    code.CreateStore(code.CreateSelect(isFull, code.getInt32(0), lastPosition), position);
    when(code, isFull, [&] {
      SmallVector<std::pair<Ir, Ir>> stores;
      for (int64_t ahead = 0; ahead < batch.steps; ++ahead)
        for (const Stream& stream : batch.streams)
          stores.emplace_back(load(stream, offsetOf(stream, step, ahead)),
                              slotOf(stream, code.getInt32(ahead)));
      for (auto [value, slot] : stores)
        code.CreateStore(value, slot);
    });
    when(code, code.CreateNot(isFull), [&] {
      for (const Stream& stream : batch.streams) {
        Ir offset = offsetOf(stream, step, 0);
        when(code, isInside(stream, offset),
             [&] { code.CreateStore(load(stream, offset), slotOf(stream, lastPosition)); });
      }
    });
  };

  code.SetInsertPoint(batch.block->getFirstInsertionPt());
  replace(kernel.mark(code, Marker::Step), [&](IRBuilderBase& there) {
    code.SetInsertPoint(there.GetInsertBlock());
    Ir next = code.CreateAdd(read(position), code.getInt32(1));
    code.CreateStore(next, position);
    when(code, code.CreateICmpUGT(next, lastPosition), refill, /*isRare=*/true);
    Ir index = read(position);
    for (const Stream& stream : batch.streams) {
      stream.load->replaceAllUsesWith(code.CreateLoad(stream.load->getType(), slotOf(stream, index)));
      stream.load->eraseFromParent();
    }
    there.SetInsertPoint(code.GetInsertBlock());
    return nullptr;
  });
}

} // namespace

void askForSizes(Kernel& kernel) {
  std::vector<Parameter>& parameters = kernel.image.parameters;
  for (Parameter address : std::vector(parameters))
    if (auto size = sizeOfLarge(kernel, address); size && parameters.size() < Parameter::kMost)
      parameters.push_back(*size);
}

void readAhead(Kernel& kernel, FunctionAnalysisManager& analyses) {
  if (kernel.isWholeGrid())
    return;
  auto [batches, bytes] = Planner(kernel, analyses).run();
  if (batches.empty())
    return;
  // An odd number of double words spreads the threads over the banks.
  bytes |= kAlignment;
  auto* memory = cast<Constant>(kernel.sharedMemory(bytes * kernel.image.blockSize));
  IRBuilder code(kernel.function->getEntryBlock().getTerminator());
  Ir own = code.CreatePtrAdd(memory, code.CreateMul(kernel.threadInBlock(code), code.getInt64(bytes)));
  // Last first, as a batch's block may be the one before an inner loop, and emitting divides it.
  for (const Batch& batch : reverse(batches))
    emit(kernel, batch, own);
}

} // namespace tensorspool::cuda
