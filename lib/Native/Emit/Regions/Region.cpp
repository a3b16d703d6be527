// A `spool.parallel` is a function of a range of tiles. Each thread runs it with a frame of its own, which
// starts as a copy of the caller's. Small tiles also run side by side, in lanes.
#include "Emitter.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"
#include "tensorspool/Native/Lanes.h"

#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::native {

using mlir::Value;

namespace {

bool isList(const Array& array) { return array.dtype == DType::Variant; }

/// Runs the tiles [begin, end) in lanes. Where those give up, `otherwise` gets that group of tiles.
void runInLanes(Code& code, llvm::function_ref<Ir(Ir)> lanesFrom, int lanes, Ir begin, Ir end,
                llvm::function_ref<void(Ir, Ir)> otherwise) {
  llvm::AllocaInst* position = code.variable(code.getInt64Ty());
  code.CreateStore(begin, position);
  llvm::BasicBlock *again = code.block(), *rest = code.block(), *done = code.block();
  code.CreateBr(again);
  code.SetInsertPoint(again);
  code.when(code.CreateICmpSGE(end, code.index(lanes)),
            [&] { code.CreateStore(lanesFrom(code.read(position)), position); });
  Ir first = code.read(position);
  code.CreateCondBr(code.CreateICmpSLT(first, end), rest, done);
  code.SetInsertPoint(rest);
  Ir stop = code.CreateBinaryIntrinsic(llvm::Intrinsic::smin, code.add(first, code.index(lanes)), end);
  otherwise(first, stop);
  code.CreateStore(stop, position);
  code.CreateCondBr(code.CreateICmpSLT(stop, end), again, done);
  code.SetInsertPoint(done);
}

} // namespace

void Emitter::emitTile(Ir number, llvm::ArrayRef<Array> outputs) {
  mlir::Block& body = op->getRegion(0).front();
  llvm::SaveAndRestore depth(depth_, depth_ + 1), loopDepth(frame.loopDepth, frame.loopDepth + 1);
  bind(body.getArgument(0), {.kind = Array::Registers, .dtype = DType::Int64, .chunks = {number}});
  auto lists = llvm::filter_to_vector<0>(outputs, isList);
  for (auto [argument, output] : llvm::zip(body.getArguments().drop_front(), outputs))
    bind(argument,
         isList(output)
             ? output
             : Array{.kind = Array::Memory, .dtype = output.dtype, .dims = output.dims, .data = output.data});
  // During a tile a list is the tile's alone, so that it is appended to in its slot.
  for (const Array& list : lists)
    frame.cells.drop(list);
  emitBlock(body, {}, [&] {
    for (auto [next, list] : llvm::zip(op->getOperands(), lists)) {
      if ((*this)[next].owner != list.owner)
        runtime::fail(runtime::Code::Internal, "The rows of a tile were not appended in place");
      frame.cells.hold(list);
    }
    unbind(lastUses_->endingAt(op));
    frame.sweep();
  });
}

std::optional<Emitter::InLanes> Emitter::emitInLanes(llvm::ArrayRef<Array> outputs) {
  llvm::SaveAndRestore isScalar(code.isScalar, true), wordsErrors(frame.wordsErrors, false);
  llvm::SaveAndRestore memory(frame.privateMemory,
                              std::optional(Frame::PrivateMemory{code.GetInsertBlock(), code.index(0)}));
  Code::Outlined tile = code.outline(code.getInt32Ty(), [&](llvm::Function* function) {
    frame.inOwnFrame([&] {
      emitTile(code.CreateZExt(function->getArg(2), code.getInt64Ty(), "", /*IsNonNeg=*/true), outputs);
    });
  });
  ScalarTile scalar{llvm::cast<llvm::Function>(tile.function)};
  for (const Array& output : outputs)
    if (Ir address = tile.inside.lookup(output.data))
      scalar.outputs.push_back(address);
  int64_t lanes = mlir::cast<spool::ParallelOp>(op).getLanes();
  llvm::Function* function = tilesInLanes(scalar, lanes);
  if (!function)
    return std::nullopt;
  return InLanes{function, tile.record, code.mul(frame.privateMemory->bytes, code.index(lanes))};
}

void Emitter::emitRegion() {
  auto region = mlir::cast<spool::ParallelOp>(op);
  prepareCaptures();
  Ir count = code.toIndex(code.scalar(in(0)), dtypeOf(region.getTiles()));
  std::vector<Array> outputs;
  Dims listSlots;
  for (Value output : region.getOutputs()) {
    Array array = (*this)[output];
    frame.cells.hold(outputs.emplace_back(isList(array) ? frame.share(array) : array));
    if (isList(array))
      listSlots.push_back(code.index(outputs.back().owner));
  }

  int64_t lanes = region.getLanes();
  bool raises = region.getRaises();
  std::optional<InLanes> inLanes = lanes > 0 ? emitInLanes(outputs) : std::nullopt;
  std::optional<Code::Outlined> oneByOne;
  if (raises || lanes == 0)
    oneByOne = code.outline([&](Ir begin, Ir end) {
      llvm::SaveAndRestore wordsErrors(frame.wordsErrors, frame.wordsErrors && raises);
      frame.inOwnFrame([&] {
        code.forEach(code.sub(end, begin), false, [&](Ir offset) {
          frame.stopIfInterrupted();
          emitTile(code.add(begin, offset), outputs);
        });
      });
    });

  std::optional<Code::Outlined> part = oneByOne;
  Ir items = count;
  // An item is then a group of tiles. The last takes the rest too, and repeats some of its own to fill the
  // lanes.
  if (inLanes) {
    items = code.CreateBinaryIntrinsic(llvm::Intrinsic::smax, code.CreateSDiv(count, code.index(lanes)),
                                       code.index(1));
    part = code.outline([&](Ir firstGroup, Ir endGroup) {
      Ir self = code.GetInsertBlock()->getParent()->getArg(0), width = code.index(lanes);
      Ir end = code.CreateSelect(code.CreateICmpEQ(endGroup, items), count, code.mul(endGroup, width));
      auto lanesFrom = [&](Ir first) {
        return code.CreateCall(inLanes->function, {self, inLanes->record, first, end});
      };
      runInLanes(code, lanesFrom, lanes, code.mul(firstGroup, width), end, [&](Ir first, Ir stop) {
        if (oneByOne)
          code.CreateCall(llvm::cast<llvm::Function>(oneByOne->function),
                          {self, oneByOne->record, first, stop});
        else
          code.callRuntime("give_up", self);
      });
    });
  }

  Ir succeeded = code.getFalse();
  if (part) {
    Dims words{items,
               code.index(region.getCycles() * (inLanes ? lanes : 1)),
               inLanes ? inLanes->privateBytes : code.index(0),
               code.index(raises),
               code.index(!oneByOne),
               code.index(listSlots.size())};
    words.append(listSlots);
    Ir isEnough = code.both(code.CreateICmpSGE(count, code.index(region.getLeast())),
                            raises ? code.getTrue() : code.CreateICmpSLE(count, code.index(INT32_MAX)));
    auto run = [&] {
      return code.CreateIsNotNull(code.callRuntime(
          "run_tiles", {frame.self(), part->function, part->record, frame.words(words)}, true));
    };
    succeeded = code.branchOn(isEnough, run, [&] { return code.getFalse(); });
  }
  if (lanes > 0 && !inLanes)
    region->setAttr(spool::kDeclined, mlir::UnitAttr::get(region.getContext()));
  bind(region.getSucceeded(), {.kind = Array::Registers, .dtype = DType::Bool, .chunks = {succeeded}});
  for (auto [result, output] : llvm::zip(region.getFilled(), outputs)) {
    bind(result, output);
    frame.cells.drop(output);
  }
}

} // namespace tensorspool::native
