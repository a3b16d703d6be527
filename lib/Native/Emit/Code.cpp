#include "Code.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>

namespace tensorspool::native {

using llvm::BasicBlock;

Code::Code(llvm::Function* function, int vectorBytes)
    : IRBuilder(function->getContext()), function_(function), vectorBytes_(vectorBytes) {
  SetInsertPoint(block());
}

Ir Code::add(Ir a, Ir b) { return known(a) == 0 ? b : known(b) == 0 ? a : CreateAdd(a, b); }
Ir Code::sub(Ir a, Ir b) { return a == b ? index(0) : known(b) == 0 ? a : CreateSub(a, b); }

Ir Code::mul(Ir a, Ir b) {
  if (known(a) == 0 || known(b) == 1)
    return a;
  return known(b) == 0 || known(a) == 1 ? b : CreateMul(a, b);
}

Ir Code::product(llvm::ArrayRef<Ir> factors) {
  Ir result = index(1);
  for (Ir factor : factors)
    result = mul(result, factor);
  return result;
}

bool Code::same(Ir a, Ir b, int depth) {
  if (a == b || depth == 0 || !llvm::isa<llvm::BinaryOperator, llvm::MinMaxIntrinsic>(a))
    return a == b;
  auto *left = llvm::cast<llvm::Instruction>(a), *right = llvm::dyn_cast<llvm::Instruction>(b);
  return right && left->isSameOperationAs(right) &&
         llvm::equal(left->operands(), right->operands(), [&](Ir x, Ir y) { return same(x, y, depth - 1); });
}

Ir Code::both(Ir a, Ir b) {
  return known(a) ? choose(a, b, a) : known(b) ? choose(b, a, b) : CreateAnd(a, b);
}

Ir Code::either(Ir a, Ir b) {
  return known(a) ? choose(a, a, b) : known(b) ? choose(b, b, a) : CreateOr(a, b);
}

Ir Code::choose(Ir condition, Ir yes, Ir no) {
  if (known(condition) || same(yes, no))
    return known(condition) == 0 ? no : yes;
  return CreateSelect(condition, yes, no);
}

Ir Code::clamp(Ir value, Ir least, Ir most) {
  value = choose(CreateICmpSLT(value, least), least, value);
  return choose(CreateICmpSGT(value, most), most, value);
}

Dims Code::dimsOf(const runtime::Shape& shape) {
  return llvm::map_to_vector<4>(shape, [&](int64_t dim) { return index(dim); });
}

BasicBlock* Code::block() { return BasicBlock::Create(getContext(), "", function_); }

llvm::AllocaInst* Code::variable(llvm::Type* type) {
  BasicBlock& entry = function_->getEntryBlock();
  return IRBuilder(&entry, entry.begin()).CreateAlloca(type);
}

llvm::CallInst* Code::callRuntime(llvm::StringRef name, llvm::ArrayRef<Ir> arguments, bool returnsPointer) {
  auto types = llvm::map_to_vector(arguments, [](Ir argument) { return argument->getType(); });
  auto* type = llvm::FunctionType::get(returnsPointer ? getPtrTy() : getVoidTy(), types, false);
  llvm::Module* module = GetInsertBlock()->getModule();
  llvm::CallInst* call =
      CreateCall(module->getOrInsertFunction(("tensorspool_" + name).str(), type), arguments);
  call->setDoesNotThrow();
  return call;
}

void Code::branchLikely(Ir condition, BasicBlock* likely, BasicBlock* unlikely) {
  CreateCondBr(condition, likely, unlikely, llvm::MDBuilder(getContext()).createLikelyBranchWeights());
}

void Code::when(Ir condition, llvm::function_ref<void()> body, bool isRare) {
  if (known(condition) == 0 && !isRare)
    return;
  BasicBlock *taken = block(), *done = block();
  if (isRare)
    branchLikely(CreateNot(condition), done, taken);
  else
    CreateCondBr(condition, taken, done);
  SetInsertPoint(taken);
  body();
  CreateBr(done);
  SetInsertPoint(done);
}

void Code::leaveUnless(Ir condition, llvm::function_ref<void()> leave) {
  BasicBlock *fine = block(), *wrong = block();
  branchLikely(condition, fine, wrong);
  SetInsertPoint(wrong);
  leave();
  SetInsertPoint(fine);
}

Ir Code::phi(Ir one, BasicBlock* from, Ir other, BasicBlock* otherFrom) {
  llvm::PHINode* result = CreatePHI(one->getType(), 2);
  result->addIncoming(one, from);
  result->addIncoming(other, otherFrom);
  return result;
}

Ir Code::branchOn(Ir condition, llvm::function_ref<Ir()> likely, llvm::function_ref<Ir()> otherwise) {
  if (known(condition))
    return known(condition) == 0 ? otherwise() : likely();
  BasicBlock *yes = block(), *no = block(), *done = block();
  CreateCondBr(condition, yes, no, llvm::MDBuilder(getContext()).createBranchWeights(8, 1));
  auto emit = [&](BasicBlock* start, llvm::function_ref<Ir()> body) {
    SetInsertPoint(start);
    Ir value = body();
    return std::pair(value, CreateBr(done)->getParent());
  };
  auto [first, firstEnd] = emit(yes, likely);
  auto [second, secondEnd] = emit(no, otherwise);
  SetInsertPoint(done);
  return phi(first, firstEnd, second, secondEnd);
}

void Code::forEach(Ir count, bool unrolled, llvm::function_ref<void(Ir)> body) {
  if (std::optional<int64_t> times = known(count); times && (unrolled || *times <= 1)) {
    for (int64_t step = 0; step < *times; ++step)
      body(index(step));
    return;
  }
  BasicBlock *before = GetInsertBlock(), *loop = block(), *done = block();
  CreateCondBr(CreateICmpSGT(count, index(0)), loop, done);
  SetInsertPoint(loop);
  llvm::PHINode* step = CreatePHI(getInt64Ty(), 2);
  step->addIncoming(index(0), before);
  body(step);
  Ir next = CreateAdd(step, index(1), "", /*HasNUW=*/true, /*HasNSW=*/true);
  step->addIncoming(next, GetInsertBlock());
  CreateCondBr(CreateICmpNE(next, count), loop, done);
  SetInsertPoint(done);
}

void Code::forElements(const Dims& dims, int axis, int lanes, bool unrolled,
                       llvm::function_ref<void(const Index&)> body) {
  Index here{.at = Dims(dims.size(), index(0))};
  auto withLanes = [&](Ir start, int count, Ir active) {
    Index chunk = here;
    chunk.at[axis] = start;
    chunk.axis = count > 1 ? axis : -1;
    chunk.lanes = count;
    chunk.active = active;
    body(chunk);
  };
  auto alongAxis = [&] {
    Ir full = CreateUDiv(dims[axis], index(lanes)), covered = mul(full, index(lanes));
    forEach(full, unrolled, [&](Ir step) { withLanes(mul(step, index(lanes)), lanes, nullptr); });
    Ir rest = lanes == 1 ? index(0) : sub(dims[axis], covered);
    if (!known(rest))
      when(CreateICmpNE(rest, index(0)), [&] { withLanes(covered, lanes, rest); });
    else if (known(rest) > 0)
      withLanes(covered, *known(rest), nullptr);
  };
  std::function<void(int)> nest = [&](int level) {
    if (level == std::ssize(dims))
      return axis < 0 ? body(here) : alongAxis();
    if (level == axis)
      return nest(level + 1);
    forEach(dims[level], unrolled, [&](Ir step) {
      here.at[level] = step;
      nest(level + 1);
    });
  };
  nest(0);
}

int Code::lanesOf(Ir value) {
  llvm::Type* type = value->getType();
  auto* vector =
      llvm::dyn_cast<llvm::FixedVectorType>(type->isStructTy() ? type->getStructElementType(0) : type);
  return vector ? vector->getNumElements() : 1;
}

Ir Code::spread(Ir value, int lanes) {
  if (lanesOf(value) == lanes)
    return value;
  return eachPart(value, [&](llvm::ArrayRef<Ir> x) { return CreateVectorSplat(lanes, x[0]); });
}

Ir Code::blend(Ir condition, Ir yes, Ir no) {
  return eachPart({yes, no}, [&](llvm::ArrayRef<Ir> x) { return CreateSelect(condition, x[0], x[1]); });
}

Ir Code::shuffle(Ir vector, llvm::ArrayRef<int> picks) {
  return eachPart(vector, [&](llvm::ArrayRef<Ir> x) {
    return picks.size() == 1 ? CreateExtractElement(x[0], picks[0]) : CreateShuffleVector(x[0], picks);
  });
}

Ir Code::concatenate(llvm::ArrayRef<Ir> vectors) {
  return eachPart(vectors, [&](llvm::ArrayRef<Ir> x) { return llvm::concatenateVectors(*this, x); });
}

Ir Code::lanesAt(Ir vector, int first, int count, Ir filler) {
  int lanes = lanesOf(vector);
  if (first == 0 && count == lanes)
    return vector;
  if (vector->getType()->isStructTy())
    return eachPart({vector, filler},
                    [&](llvm::ArrayRef<Ir> x) { return lanesAt(x[0], first, count, x[1]); });
  if (lanes == 1)
    return CreateInsertElement(spread(filler, count), vector, uint64_t{0});
  if (count == 1)
    return CreateExtractElement(vector, first);
  llvm::SmallVector<int> picks;
  for (int lane = first; lane < first + count; ++lane)
    picks.push_back(std::min(lane, lanes));
  return filler ? CreateShuffleVector(vector, spread(filler, lanes), picks)
                : CreateShuffleVector(vector, picks);
}

Ir Code::ramp(llvm::Type* element, int lanes, int64_t step) {
  llvm::SmallVector<llvm::Constant*> values;
  for (int lane = 0; lane < lanes; ++lane)
    values.push_back(llvm::ConstantInt::get(element, lane * step, /*IsSigned=*/true, /*ImplicitTrunc=*/true));
  return lanes == 1 ? values[0] : llvm::ConstantVector::get(values);
}

Ir Code::maskOf(const Index& index) {
  return CreateICmpSLT(ramp(getInt32Ty(), index.lanes),
                       spread(CreateTrunc(index.active, getInt32Ty()), index.lanes));
}

Ir Code::perLane(const Index& at, llvm::function_ref<Ir(const Index&)> scalar) {
  if (!at.isVector())
    return scalar(at);
  Ir vector = nullptr;
  for (int lane = 0; lane < at.lanes; ++lane) {
    // A lane that does not exist reads the first again.
    Ir distance = index(lane * at.step);
    if (at.active)
      distance = choose(CreateICmpSLT(index(lane), at.active), distance, index(0));
    if (at.uniform)
      distance = choose(at.uniform, index(0), distance);
    Index one = at.scalar();
    one.at[at.axis] = add(at.at[at.axis], distance);
    Ir value = scalar(one);
    vector = eachPart({value, vector}, [&](llvm::ArrayRef<Ir> x) {
      return x[1] ? CreateInsertElement(x[1], x[0], lane)
                  : CreateInsertElement(llvm::FixedVectorType::get(x[0]->getType(), at.lanes), x[0], lane);
    });
  }
  return vector;
}

} // namespace tensorspool::native
