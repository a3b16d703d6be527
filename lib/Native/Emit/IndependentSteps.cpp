// A loop whose steps do not depend on each other is a function of a range of them. Each thread runs it with a
// frame of its own, which starts as a copy of the caller's.
#include "Emitter.h"
#include "tensorspool/Analysis/Counters.h"

#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::native {

using mlir::Value;

bool Emitter::emitIndependentSteps() {
  auto loop = mlir::cast<mlir::scf::WhileOp>(op);
  Value limit = loop->hasAttr(kIndependentSteps) && options_.inlineForms ? stepCount(loop) : nullptr;
  if (!limit)
    return false;
  for (mlir::OpResult result : loop.getResults())
    if (!countsSteps(loop, result.getResultNumber()) &&
        (!isInline(dtypeOf(result)) || shapeOf(result).rank() < 1 ||
         code.fitsRegisters(dtypeOf(result), shapeOf(result)) ||
         !producer(loop.getYieldOp().getOperand(result.getResultNumber()), "TensorScatterUpdate")))
      return false;
  prepareCaptures();
  Ir count = code.toIndex(code.scalar((*this)[limit]), dtypeOf(limit));
  std::vector<Array> variables;
  for (Value initial : loop.getInits()) {
    Array array = (*this)[initial];
    frame.cells.hold(
        variables.emplace_back(array.rank() == 0 ? array : frame.copyOf(array, /*inSlot=*/true)));
  }
  auto atStep = [&](Array array, Ir step) {
    if (array.rank() == 0)
      return Array{.form = Array::Registers,
                   .dtype = array.dtype,
                   .chunks = {code.CreateTrunc(step, code.typeOf(array.dtype))}};
    return array;
  };

  Code::Outlined steps = code.outline([&](Ir begin, Ir end) {
    llvm::SaveAndRestore depth(depth_, depth_ + 1), loopDepth(frame.loopDepth, frame.loopDepth + 1);
    frame.inOwnFrame([&] {
      code.forEach(code.sub(end, begin), false, [&](Ir offset) {
        frame.stopIfInterrupted();
        for (auto [argument, variable] : llvm::zip(loop.getAfterArguments(), variables)) {
          Array array = atStep(variable, code.add(begin, offset));
          array.isShared = true;
          bind(argument, array);
        }
        emitBlock(*loop.getAfterBody(), {}, [&] {
          for (auto [next, variable] : llvm::zip(op->getOperands(), variables))
            if (variable.rank() > 0 && (*this)[next].data != variable.data)
              runtime::fail(runtime::Code::Internal, "A row of an independent step was not written in place");
          unbind(lastUses_->endingAt(op));
          frame.sweep();
        });
      });
    });
  });
  code.callRuntime("run_steps", {frame.self(), steps.function, steps.record, count});
  for (auto [result, variable] : llvm::zip(loop.getResults(), variables)) {
    bind(result, atStep(variable, count));
    frame.cells.drop(variable);
  }
  return true;
}

} // namespace tensorspool::native
