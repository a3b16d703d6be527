// A GPU has no C library. For these functions LLVM would abort, or use a formula that is not exact.
#include "Kernel.h"
#include "tensorspool/Native/VectorMath.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

namespace tensorspool::cuda {

using namespace llvm;
namespace math = native::math;

namespace {

using Formula = Ir (*)(IRBuilderBase&, Ir, Ir);

std::pair<StringRef, Formula> replacementOf(const Instruction& instruction) {
  if (instruction.getOpcode() == Instruction::FRem)
    return {"remainder", math::ownRemainder};
  const auto* call = dyn_cast<IntrinsicInst>(&instruction);
  switch (call ? call->getIntrinsicID() : Intrinsic::not_intrinsic) {
  case Intrinsic::sin:
    return {"sine", [](IRBuilderBase& code, Ir x, Ir) { return math::ownSin(code, x); }};
  case Intrinsic::cos:
    return {"cosine", [](IRBuilderBase& code, Ir x, Ir) { return math::ownCos(code, x); }};
  case Intrinsic::pow:
    return {"power", math::ownPow};
  default:
    return {};
  }
}

/// The formulas are long and seldom needed, so each is written once.
Function* functionFor(Module& module, StringRef name, Formula formula, Type* type) {
  std::string fullName = formatv("{0}{1}", name, type->getScalarSizeInBits());
  if (Function* known = module.getFunction(fullName))
    return known;
  auto* function = Function::Create(FunctionType::get(type, {type, type}, false),
                                    GlobalValue::InternalLinkage, fullName, module);
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  IRBuilder code(BasicBlock::Create(module.getContext(), "", function));
  code.CreateRet(formula(code, function->getArg(0), function->getArg(1)));
  return function;
}

} // namespace

void replaceLibm(Function& function) {
  for (Instruction& instruction : make_early_inc_range(instructions(function))) {
    auto [name, formula] = replacementOf(instruction);
    if (!formula)
      continue;
    Ir x = instruction.getOperand(0), y = instruction.getOperand(1);
    Function* callee = functionFor(*function.getParent(), name, formula, x->getType());
    instruction.replaceAllUsesWith(
        IRBuilder(&instruction).CreateCall(callee, {x, y->getType() == x->getType() ? y : x}));
    instruction.eraseFromParent();
  }
}

} // namespace tensorspool::cuda
