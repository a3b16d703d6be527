#include "Code.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::native {

namespace {

/// Less work than this, in simple vector operations, is not worth handing to another core.
constexpr double kWorthThreads = 1 << 16;
/// An unknown dimension is taken to be this long.
constexpr int64_t kLikelyDim = 256;

} // namespace

void Code::forManyElements(const Dims& dims, int axis, int lanes, int cost,
                           llvm::function_ref<void(const Index&)> body) {
  if (isTogether())
    return shareElements(dims, body);
  double work = (cost + 2.0) / lanes;
  for (Ir dim : dims)
    work *= known(dim).value_or(kLikelyDim);
  int outer = llvm::find_if(dims, [](Ir dim) { return known(dim) != 1; }) - dims.begin();
  if (isScalar || work < kWorthThreads || outer == std::ssize(dims))
    return forElements(dims, axis, lanes, false, body);
  auto cover = [&](Ir begin, Ir count) {
    Dims part = dims;
    part[outer] = count;
    forElements(part, axis, lanes, false, [&](Index at) {
      at.at[outer] = add(begin, at.at[outer]);
      body(at);
    });
  };
  if (outer != axis) {
    Ir cycles = CreateUDiv(mul(product(llvm::ArrayRef(dims).drop_front(outer + 1)), index(cost + 2)),
                           index(2 * lanes));
    return inParallel(dims[outer], add(cycles, index(1)),
                      [&](Ir begin, Ir end) { cover(begin, sub(end, begin)); });
  }
  // Threads take whole vectors, so that only the last elements need the code for a part of one.
  Ir width = index(lanes), vectors = CreateUDiv(dims[outer], width);
  inParallel(vectors, index(cost / 2 + 1), [&](Ir begin, Ir end) {
    forEach(sub(end, begin), false, [&](Ir step) { cover(mul(add(begin, step), width), width); });
  });
  cover(mul(vectors, width), CreateURem(dims[outer], width));
}

void Code::inParallel(Ir count, Ir cycles, llvm::function_ref<void(Ir, Ir)> body) {
  Outlined part = outline(body);
  callRuntime("in_parallel", {function_->getArg(0), part.function, part.record, count, cycles});
}

Code::Outlined Code::outline(llvm::function_ref<void(Ir, Ir)> body) {
  return outline({getInt64Ty(), getInt64Ty()},
                 [&](llvm::Function* part) { body(part->getArg(2), part->getArg(3)); });
}

Code::Outlined Code::outline(llvm::ArrayRef<llvm::Type*> arguments,
                             llvm::function_ref<void(llvm::Function*)> body) {
  llvm::SmallVector<llvm::Type*> types(2, getPtrTy());
  llvm::append_range(types, arguments);
  auto* part = llvm::Function::Create(llvm::FunctionType::get(getVoidTy(), types, false),
                                      llvm::GlobalValue::InternalLinkage, "part", function_->getParent());
  part->setDoesNotThrow();
  {
    InsertPointGuard restore(*this);
    llvm::SaveAndRestore inside(function_, part);
    SetInsertPoint(block());
    body(part);
    CreateRetVoid();
  }

  // What the body took from around it goes through a record.
  llvm::SetVector<Ir> captured;
  for (llvm::Instruction& instruction : llvm::instructions(part))
    for (Ir operand : instruction.operands())
      if (auto* source = llvm::dyn_cast<llvm::Instruction>(operand); source && source->getFunction() != part)
        captured.insert(source);
  auto* fields = llvm::StructType::get(
      getContext(), llvm::map_to_vector(captured, [](Ir value) { return value->getType(); }));
  Ir record = variable(fields);
  IRBuilder entry(&part->getEntryBlock(), part->getEntryBlock().begin());
  llvm::DenseMap<Ir, Ir> inside;
  for (auto [position, value] : llvm::enumerate(captured)) {
    CreateStore(value, CreateStructGEP(fields, record, position));
    inside[value] =
        entry.CreateLoad(value->getType(), entry.CreateStructGEP(fields, part->getArg(1), position));
    value->replaceUsesWithIf(inside[value], [&](llvm::Use& use) {
      return llvm::cast<llvm::Instruction>(use.getUser())->getFunction() == part;
    });
  }
  return {part, record, std::move(inside)};
}

} // namespace tensorspool::native
