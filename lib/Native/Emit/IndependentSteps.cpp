// A loop whose steps do not depend on each other is a function of a range of them. Each thread runs it with a
// frame of its own, which starts as a copy of the caller's.
#include "Emitter.h"
#include "tensorspool/Analysis/Counters.h"

#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::native {

using mlir::Operation;
using mlir::Value;

namespace {

bool isList(const Array& array) { return array.dtype == DType::Variant; }

/// Whether generated code updates the variable where it lies.
bool staysInPlace(Code& code, mlir::scf::WhileOp loop, unsigned variable) {
  Value next = loop.getYieldOp().getOperand(variable);
  if (Operation* append = producer(next, "_TensorListAppendRows"))
    return isInline(dtypeOf(append->getOperand(1))) && shapeOf(append->getOperand(1)).rank() > 0 &&
           elementsOf(next) && elementsOf(next).hasStaticShape();
  return isInline(dtypeOf(next)) && shapeOf(loop.getResult(variable)).rank() > 0 &&
         !code.fitsRegisters(dtypeOf(next), shapeOf(loop.getResult(variable))) &&
         producer(next, "TensorScatterUpdate");
}

} // namespace

bool Emitter::emitIndependentSteps() {
  auto loop = mlir::cast<mlir::scf::WhileOp>(op);
  Value limit = loop->hasAttr(kIndependentSteps) && options_.inlineForms ? stepCount(loop) : nullptr;
  if (!limit || !llvm::all_of(llvm::seq(loop.getNumResults()), [&](unsigned variable) {
        return countsSteps(loop, variable) || staysInPlace(code, loop, variable);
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

  Code::Outlined steps = code.outline([&](Ir begin, Ir end) {
    llvm::SaveAndRestore depth(depth_, depth_ + 1), loopDepth(frame.loopDepth, frame.loopDepth + 1);
    frame.inOwnFrame([&] {
      code.forEach(code.sub(end, begin), false, [&](Ir offset) {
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
  listSlots.insert(listSlots.begin(), code.index(listSlots.size()));
  code.callRuntime("run_steps", {frame.self(), steps.function, steps.record, count, frame.words(listSlots)});
  for (auto [result, variable] : llvm::zip(loop.getResults(), variables)) {
    bind(result, atStep(variable, code.CreateBinaryIntrinsic(llvm::Intrinsic::smax, count, code.index(0))));
    frame.cells.drop(variable);
  }
  return true;
}

} // namespace tensorspool::native
