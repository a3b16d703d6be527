// A loop whose steps do not depend on each other is a function of a range of them. Each thread runs it with a
// frame of its own, which starts as a copy of the caller's. Small steps also run side by side, in lanes.
#include "Emitter.h"
#include "tensorspool/Native/Lanes.h"

#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::native {

using mlir::Operation;
using mlir::Value;

namespace {

/// An array this small goes to registers as soon as it is defined.
constexpr int64_t kLoadedAtOnce = 4;

bool isList(const Array& array) { return array.dtype == DType::Variant; }

/// Whether generated code updates the variable where it lies.
bool staysInPlace(mlir::scf::WhileOp loop, unsigned variable) {
  Value next = loop.getYieldOp().getOperand(variable);
  if (Operation* append = producer(next, Op::TensorListAppendRows))
    return isInline(dtypeOf(append->getOperand(1))) && shapeOf(append->getOperand(1)).rank() > 0 &&
           elementsOf(next) && elementsOf(next).hasStaticShape();
  runtime::Shape shape = shapeOf(loop.getResult(variable));
  return isInline(dtypeOf(next)) && shape.rank() > 0 && !(shape.isFull() && shape.size() <= kLoadedAtOnce) &&
         producer(next, Op::TensorScatterUpdate);
}

/// A part whose items are groups of `lanes` steps. Where the lanes give up, the scalar code does that group.
Code::Outlined inGroups(Code& code, const Code::Outlined& steps, llvm::Function* inLanes, int lanes,
                        Ir count) {
  return code.outline([&](Ir firstGroup, Ir endGroup) {
    Ir frame = code.GetInsertBlock()->getParent()->getArg(0), width = code.index(lanes);
    Ir end = code.CreateBinaryIntrinsic(llvm::Intrinsic::smin, code.mul(endGroup, width), count);
    llvm::AllocaInst* position = code.variable(code.getInt64Ty());
    code.CreateStore(code.mul(firstGroup, width), position);
    llvm::BasicBlock *again = code.block(), *done = code.block();
    code.CreateBr(again);
    code.SetInsertPoint(again);
    code.when(code.CreateICmpSGE(end, width), [&] {
      code.CreateStore(code.CreateCall(inLanes, {frame, steps.record, code.read(position), end}), position);
    });
    Ir begin = code.read(position),
       stop = code.CreateBinaryIntrinsic(llvm::Intrinsic::smin, code.add(begin, width), end);
    code.CreateCall(llvm::cast<llvm::Function>(steps.function), {frame, steps.record, begin, stop});
    code.CreateStore(stop, position);
    code.CreateCondBr(code.CreateICmpSLT(stop, end), again, done);
    code.SetInsertPoint(done);
  });
}

} // namespace

bool Emitter::emitIndependentSteps() {
  auto loop = mlir::cast<mlir::scf::WhileOp>(op);
  Value limit = loop->hasAttr(kIndependentSteps) && options_.inlineForms ? stepCount(loop) : nullptr;
  if (!limit || !llvm::all_of(llvm::seq(loop.getNumResults()), [&](unsigned variable) {
        return countsSteps(loop, variable) || staysInPlace(loop, variable);
      }))
    return false;
  prepareCaptures();
  Ir count = code.toIndex(code.scalar((*this)[limit]), dtypeOf(limit));
  std::vector<Array> variables;
  Dims listSlots;
  for (Value initial : loop.getInits()) {
    Array array = (*this)[initial];
    array = isList(array)       ? frame.share(array)
            : array.rank() == 0 ? array
                                : frame.copyOf(array, /*inSlot=*/true);
    frame.cells.hold(variables.emplace_back(array));
    if (isList(array))
      listSlots.push_back(code.index(array.owner));
  }
  auto atStep = [&](Array array, Ir step) {
    if (array.rank() == 0 && !isList(array))
      return Array{.form = Array::Registers,
                   .dtype = array.dtype,
                   .chunks = {code.CreateTrunc(step, code.typeOf(array.dtype))}};
    return array;
  };

  StepLoop stepLoop{};
  Code::Outlined steps = code.outline([&](Ir begin, Ir end) {
    llvm::SaveAndRestore depth(depth_, depth_ + 1), loopDepth(frame.loopDepth, frame.loopDepth + 1);
    frame.inOwnFrame([&] {
      stepLoop.scratch = frame.scratch();
      code.forEach(code.sub(end, begin), false, [&](Ir offset) {
        stepLoop.counter = llvm::cast<llvm::PHINode>(offset);
        frame.stopIfInterrupted();
        for (auto [argument, variable] : llvm::zip(loop.getAfterArguments(), variables)) {
          Array array = atStep(variable, code.add(begin, offset));
          array.isShared = true;
          bind(argument, array);
          // During a step the list is the step's alone, so that it is appended to in its slot.
          if (isList(variable))
            frame.cells.drop(variable);
        }
        emitBlock(*loop.getAfterBody(), {}, [&] {
          for (auto [next, variable] : llvm::zip(op->getOperands(), variables)) {
            if (isList(variable) ? (*this)[next].owner != variable.owner
                                 : variable.rank() > 0 && (*this)[next].data != variable.data)
              runtime::fail(runtime::Code::Internal, "A row of an independent step was not written in place");
            if (isList(variable))
              frame.cells.hold(variable);
          }
          unbind(lastUses_->endingAt(op));
          frame.sweep();
        });
      });
    });
  });
  Ir items = count;
  if (int lanes = code.lanesFor(DType::Float32); listSlots.empty() && known(count).value_or(lanes) >= lanes) {
    stepLoop.function = llvm::cast<llvm::Function>(steps.function);
    stepLoop.scratchBytes = image_.scratchBytes;
    for (const Array& variable : variables)
      if (Ir address = variable.rank() > 0 ? steps.inside.lookup(variable.data) : nullptr)
        stepLoop.rows.push_back(address);
    if (llvm::Function* inLanes = stepsInLanes(stepLoop, lanes)) {
      steps = inGroups(code, steps, inLanes, lanes, count);
      items = code.CreateSDiv(code.add(count, code.index(lanes - 1)), code.index(lanes));
    }
  }
  listSlots.insert(listSlots.begin(), code.index(listSlots.size()));
  code.callRuntime("run_steps", {frame.self(), steps.function, steps.record, items, frame.words(listSlots)});
  for (auto [result, variable] : llvm::zip(loop.getResults(), variables)) {
    bind(result, atStep(variable, code.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, code.index(0))));
    frame.cells.drop(variable);
  }
  return true;
}

} // namespace tensorspool::native
