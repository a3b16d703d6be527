// Where all lanes go the same way, a branch stays a branch. Elsewhere the blocks run one after another. Each
// has a variable for the lanes that wait to enter it, and is skipped if there are none. A loop repeats its
// blocks until no lane waits at its header. A phi is a variable too, which each edge sets for its own lanes.
// LLVM later turns the variables back into registers.
//
// A value with a known stride, 0 included, is held as its first lane alone.
#include "Widen.h"

#include "Accesses.h"
#include "tensorspool/runtime/Abi.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/ProfDataUtils.h>

namespace tensorspool::native {

using namespace llvm;

namespace {

/// Calls in a rare block save the registers themselves, so that must stay known.
bool isRare(const BasicBlock& block) {
  const BasicBlock* from = block.getSinglePredecessor();
  uint64_t first = 0, second = 0;
  if (!from || !extractBranchWeights(*from->getTerminator(), first, second))
    return false;
  return (from->getTerminator()->getSuccessor(0) == &block ? first : second) * 1000 < first + second;
}

class Widener : IRBuilder<> {
public:
  Widener(const OneStep& step, const Divergence& divergence, int lanes)
      : IRBuilder(step.function->getContext()), step_(step), divergence_(divergence), lanes_(lanes) {}

  Function* emitFunction() {
    auto* type = FunctionType::get(getInt64Ty(), {getPtrTy(), getPtrTy(), getInt64Ty(), getInt64Ty()}, false);
    function_ = Function::Create(type, GlobalValue::InternalLinkage, "lanes", step_.function->getParent());
    function_->setDoesNotThrow();
    function_->addParamAttr(1, Attribute::NoAlias);
    BasicBlock *entry = newBlock(), *group = newBlock(), *done = newBlock();
    givenUp_ = newBlock();
    SetInsertPoint(entry);
    CreateBr(group);

    SetInsertPoint(group);
    Value* end = function_->getArg(3);
    PHINode* position = CreatePHI(getInt64Ty(), 2);
    position->addIncoming(function_->getArg(2), entry);
    Value* first = CreateBinaryIntrinsic(Intrinsic::smin, position, CreateSub(end, getInt64(lanes_)));
    arguments_ = {function_->getArg(0), function_->getArg(1), CreateTrunc(first, getInt32Ty())};
    awaited_.insert(divergence_.blocks.front());
    emitBlocks(nullptr);
    Value* next = CreateAdd(position, getInt64(lanes_));
    position->addIncoming(next, GetInsertBlock());
    CreateCondBr(CreateICmpSLT(next, end), group, done);

    SetInsertPoint(done);
    CreateRet(end);
    SetInsertPoint(givenUp_);
    CreateRet(position);
    return function_;
  }

private:
  BasicBlock* newBlock() { return BasicBlock::Create(getContext(), "", function_); }

  Type* wideType(Type* type) {
    if (type->isStructTy())
      return StructType::get(getContext(),
                             map_to_vector(type->subtypes(), [&](Type* part) { return wideType(part); }));
    return FixedVectorType::get(type, lanes_);
  }

  AllocaInst* newVariable(Constant* initial) {
    IRBuilder entry(&function_->getEntryBlock().front());
    AllocaInst* variable = entry.CreateAlloca(initial->getType());
    entry.CreateStore(initial, variable);
    return variable;
  }
  AllocaInst* variableIn(DenseMap<const Value*, AllocaInst*>& variables, const Value* value) {
    AllocaInst*& variable = variables[value];
    if (!variable)
      variable = newVariable(
          PoisonValue::get(divergence_.strideOf(value) ? value->getType() : wideType(value->getType())));
    return variable;
  }
  Value* read(AllocaInst* variable) { return CreateLoad(variable->getAllocatedType(), variable); }
  /// Keeps an old value from taking up a register.
  void forget(AllocaInst* variable) { CreateStore(PoisonValue::get(variable->getAllocatedType()), variable); }

  /// Masks cross blocks as whole integers, since LLVM would pack vectors of bits into narrower ones.
  AllocaInst* waiting(const BasicBlock* block) {
    AllocaInst*& variable = waiting_[block];
    if (!variable)
      variable = newVariable(
          Constant::getNullValue(divergence_.isPartial(block) ? wideType(getInt32Ty()) : getInt1Ty()));
    return variable;
  }
  Value* waitingLanes(const BasicBlock* block) {
    return divergence_.isPartial(block) ? CreateIsNeg(read(waiting(block))) : read(waiting(block));
  }
  Value* any(Value* mask) { return mask->getType()->isVectorTy() ? CreateOrReduce(mask) : mask; }
  Value* asVector(Value* mask) {
    return mask->getType()->isVectorTy() ? mask : CreateVectorSplat(lanes_, mask);
  }
  /// The lanes of this block for which the condition holds. In the others it may be poison.
  Value* where(Value* condition) {
    if (!mask_)
      return divergence_.varies(condition) ? wide(condition) : held(condition);
    return CreateLogicalAnd(mask_, wide(condition));
  }

  Value* held(Value* value) {
    if (auto* argument = dyn_cast<Argument>(value))
      return arguments_[argument->getArgNo()];
    if (!isa<Instruction>(value))
      return value;
    Value*& known = inBlock_[value];
    return known = known ? known : read(variableIn(values_, value));
  }

  Value* eachField(Type* type, function_ref<Value*(unsigned)> field) {
    Value* result = PoisonValue::get(type);
    for (unsigned index = 0; index < type->getStructNumElements(); ++index)
      result = CreateInsertValue(result, field(index), index);
    return result;
  }
  Value* splat(Value* value) {
    if (!value->getType()->isStructTy())
      return CreateVectorSplat(lanes_, value);
    return eachField(wideType(value->getType()),
                     [&](unsigned index) { return splat(CreateExtractValue(value, index)); });
  }
  Value* blend(Value* mask, Value* yes, Value* no) {
    if (!yes->getType()->isStructTy())
      return CreateSelect(mask, yes, no);
    return eachField(yes->getType(), [&](unsigned index) {
      Value* first = CreateExtractValue(yes, index);
      return blend(mask, first, CreateExtractValue(no, index));
    });
  }

  Value* wide(Value* value) {
    std::optional<int64_t> stride = divergence_.strideOf(value);
    if (stride.value_or(0) == 0)
      return stride ? splat(held(value)) : held(value);
    bool isAddress = value->getType()->isPointerTy();
    Constant* offsets = ConstantVector::get(map_to_vector(seq<uint64_t>(lanes_), [&](uint64_t lane) {
      return ConstantInt::get(isAddress ? getInt64Ty() : value->getType(), lane * *stride, /*IsSigned=*/true,
                              /*ImplicitTrunc=*/true);
    }));
    return isAddress ? CreatePtrAdd(held(value), offsets) : CreateAdd(splat(held(value)), offsets);
  }

  /// The blocks that lie directly in a loop, or in none, and the loops inside it.
  void emitBlocks(const Loop* loop) {
    for (BasicBlock* block : divergence_.blocks) {
      const Loop* around = divergence_.loops.getLoopFor(block);
      if (around == loop && loop && block == loop->getHeader())
        emitBlock(*block);
      else if (around == loop)
        ifAwaited(*block, [&] { emitBlock(*block); });
      else if (around && around->getHeader() == block && around->getParentLoop() == loop)
        ifAwaited(*block, [&] { emitLoop(*around); });
    }
  }

  void ifAwaited(BasicBlock& block, function_ref<void()> body) {
    for (Instruction& instruction : block)
      if (instruction.isUsedOutsideOfBlock(&block))
        forget(variableIn(values_, &instruction));
    BasicBlock *entered = startOf(block), *after = newBlock();
    MDBuilder weights(getContext());
    // The code gets here only if some block is awaited.
    if (!awaited_.erase(&block))
      CreateBr(after);
    else if (awaited_.empty())
      CreateBr(entered);
    else
      CreateCondBr(any(waitingLanes(&block)), entered, after,
                   isRare(block) ? weights.createUnlikelyBranchWeights() : weights.createBranchWeights(4, 1));
    SetInsertPoint(entered);
    body();
    CreateBr(after);
    SetInsertPoint(after);
    for (PHINode& phi : block.phis())
      forget(variableIn(incoming_, &phi));
    CreateStore(Constant::getNullValue(waiting(&block)->getAllocatedType()), waiting(&block));
  }

  void emitLoop(const Loop& loop) {
    BasicBlock *again = newBlock(), *after = newBlock();
    CreateBr(again);
    SetInsertPoint(again);
    emitBlocks(&loop);
    if (awaited_.erase(loop.getHeader()))
      CreateCondBr(any(waitingLanes(loop.getHeader())), again, after);
    else
      CreateBr(after);
    SetInsertPoint(after);
  }

  BasicBlock* startOf(const BasicBlock& block) {
    BasicBlock*& start = starts_[&block];
    return start = start ? start : newBlock();
  }

  /// All lanes are in the block and leave it together, so none waits anywhere else.
  void jump(BasicBlock& block, BranchInst& branch) {
    auto ways = map_to_vector(successors(&block), [&](BasicBlock*) { return newBlock(); });
    if (branch.isConditional())
      CreateCondBr(held(branch.getCondition()), ways[0], ways[1], branch.getMetadata(LLVMContext::MD_prof));
    else
      CreateBr(ways[0]);
    DenseMap<const Value*, Value*> known = inBlock_;
    for (auto [way, next] : zip(ways, successors(&block))) {
      SetInsertPoint(way);
      inBlock_ = known;
      setPhis(block, *next, nullptr);
      if (divergence_.isPartial(next))
        CreateStore(Constant::getAllOnesValue(waiting(next)->getAllocatedType()), waiting(next));
      CreateBr(startOf(*next));
    }
    SetInsertPoint(newBlock());
  }

  void emitBlock(BasicBlock& block) {
    inBlock_.clear();
    mask_ = divergence_.isPartial(&block) ? waitingLanes(&block) : nullptr;
    if (const BasicBlock* reunion = divergence_.reunionOf(&block))
      CreateStore(read(waiting(&block)), waiting(reunion));
    CreateStore(Constant::getNullValue(waiting(&block)->getAllocatedType()), waiting(&block));
    for (Instruction& instruction : drop_end(block)) {
      Value* result = emit(instruction);
      inBlock_[&instruction] = result;
      if (instruction.isUsedOutsideOfBlock(&block))
        CreateStore(result, variableIn(values_, &instruction));
    }
    auto* branch = dyn_cast<BranchInst>(block.getTerminator());
    if (!branch)
      return;
    if (!divergence_.leavesPartly(&block))
      return jump(block, *branch);
    Value* all = mask_ ? mask_ : getTrue();
    Value* taken = branch->isConditional() ? where(branch->getCondition()) : all;
    follow(block, *branch->getSuccessor(0), taken);
    if (branch->isConditional())
      follow(block, *branch->getSuccessor(1),
             CreateXor(all->getType() == taken->getType() ? all : asVector(all), taken));
  }

  /// For the lanes of the mask, or without one for all.
  void setPhis(BasicBlock& from, BasicBlock& to, Value* mask) {
    for (PHINode& phi : to.phis()) {
      Value* source = phi.getIncomingValueForBlock(&from);
      Value* value = divergence_.varies(&phi) ? wide(source) : held(source);
      AllocaInst* variable = variableIn(incoming_, &phi);
      CreateStore(mask ? blend(mask, value, read(variable)) : value, variable);
    }
  }

  void follow(BasicBlock& from, BasicBlock& to, Value* mask) {
    // A loop has one edge into its header at a time, and the lanes that have left it no longer care. Nor can
    // any have arrived already if all are here.
    setPhis(from, to, divergence_.loops.isLoopHeader(&to) || !mask_ ? nullptr : mask);
    awaited_.insert(&to);
    if (divergence_.isReunion(&to))
      return;
    AllocaInst* variable = waiting(&to);
    Value* arriving =
        divergence_.isPartial(&to) ? CreateSExt(asVector(mask), variable->getAllocatedType()) : any(mask);
    CreateStore(CreateOr(read(variable), arriving), variable);
  }

  Value* emit(Instruction& instruction) {
    if (isa<PHINode>(instruction))
      return read(variableIn(incoming_, &instruction));
    if (step_.givesUp(instruction))
      return giveUpIf(instruction.getOperand(0));
    if (isa<AllocaInst>(instruction))
      return IRBuilder(&function_->getEntryBlock().front()).Insert(instruction.clone());
    if (OneStep::isPrivateMemory(&instruction))
      return CreatePtrAdd(
          CreateLoad(getPtrTy(), CreatePtrAdd(arguments_[0], getInt64(runtime::Layout::kFramePrivateMemory))),
          held(instruction.getOperand(0)));
    if (divergence_.strideOf(&instruction))
      return copyOf(instruction, false);
    if (auto* load = dyn_cast<LoadInst>(&instruction))
      return emitLoad(*load);
    if (auto* store = dyn_cast<StoreInst>(&instruction))
      return emitStore(*store);
    if (auto* call = dyn_cast<IntrinsicInst>(&instruction))
      return emitIntrinsic(*call);
    if (auto* conversion = dyn_cast<CastInst>(&instruction))
      return CreateCast(conversion->getOpcode(), wide(conversion->getOperand(0)),
                        wideType(conversion->getType()));
    if (auto* address = dyn_cast<GetElementPtrInst>(&instruction)) {
      auto operands = map_to_vector(address->operand_values(), [&](Value* each) {
        return divergence_.varies(each) ? wide(each) : held(each);
      });
      return CreateGEP(address->getSourceElementType(), operands[0], ArrayRef(operands).drop_front());
    }
    if (isa<SelectInst>(instruction)) {
      auto operands = map_to_vector(instruction.operand_values(), [&](Value* each) { return wide(each); });
      return blend(operands[0], operands[1], operands[2]);
    }
    return copyOf(instruction, true);
  }

  Value* copyOf(Instruction& instruction, bool isWide) {
    Instruction* copy = instruction.clone();
    for (Use& operand : copy->operands())
      operand.set(isWide ? wide(operand) : held(operand));
    if (isWide)
      copy->mutateType(wideType(copy->getType()));
    // The first lane stands for the others even where it does not run.
    if (divergence_.varies(&instruction) && !isWide)
      copy->dropPoisonGeneratingFlags();
    if (isWide && mask_ && copy->isIntDivRem() && !isa<Constant>(copy->getOperand(1)))
      copy->setOperand(1, CreateSelect(mask_, copy->getOperand(1), ConstantInt::get(copy->getType(), 1)));
    return Insert(copy);
  }

  Value* giveUpIf(Value* condition) {
    BasicBlock* next = newBlock();
    Value* happens = divergence_.varies(condition) ? any(where(condition)) : held(condition);
    CreateCondBr(happens, givenUp_, next, MDBuilder(getContext()).createUnlikelyBranchWeights());
    SetInsertPoint(next);
    return nullptr;
  }

  Value* addressesOf(Instruction& access) {
    Value* addresses = wide(getLoadStorePointerOperand(&access));
    return divergence_.isInterleaved(access)
               ? CreateGEP(getLoadStoreType(&access), addresses, CreateStepVector(wideType(getInt64Ty())))
               : addresses;
  }

  /// The spacing, or 0 where the lanes have to go one by one.
  int64_t usableSpacing(const Instruction& access) {
    int64_t spacing = spacingOf(divergence_, access).value_or(0);
    return spacing == 1 || (!mask_ && spacing > 1 && spacing <= kLargestSpacing) ? spacing : 0;
  }

  Value* emitLoad(LoadInst& load) {
    auto* type = cast<FixedVectorType>(wideType(load.getType()));
    int64_t spacing = usableSpacing(load);
    if (spacing == 1 && mask_)
      return CreateMaskedLoad(type, held(load.getPointerOperand()), Align(1), mask_);
    if (spacing > 0)
      return loadSpaced(*this, type, held(load.getPointerOperand()), spacing);
    // A gather with a mask takes a branch for each lane on many CPUs. Idle lanes read the frame instead.
    Value* addresses = addressesOf(load);
    return CreateMaskedGather(type, mask_ ? CreateSelect(mask_, addresses, splat(arguments_[0])) : addresses,
                              Align(1));
  }

  Value* emitStore(StoreInst& store) {
    if (row_.empty() && usableSpacing(store) > 1)
      row_ = storesOfRow(divergence_, store);
    if (!row_.empty() && &store == row_.back()) {
      auto fields = map_to_vector(row_, [&](StoreInst* field) { return wide(field->getValueOperand()); });
      Value* rows =
          CreateShuffleVector(concatenateVectors(*this, fields), createInterleaveMask(lanes_, fields.size()));
      return CreateAlignedStore(rows, held(std::exchange(row_, {}).front()->getPointerOperand()), Align(1));
    }
    if (is_contained(row_, &store))
      return nullptr;
    Value *value = wide(store.getValueOperand()), *mask = asVector(mask_ ? mask_ : getTrue());
    if (usableSpacing(store) == 1)
      return CreateMaskedStore(value, held(store.getPointerOperand()), Align(1), mask);
    return CreateMaskedScatter(value, addressesOf(store), Align(1), mask);
  }

  Value* emitIntrinsic(IntrinsicInst& call) {
    SmallVector<Value*> arguments;
    for (Value* argument : call.args())
      arguments.push_back(isVectorIntrinsicWithScalarOpAtArg(call.getIntrinsicID(), arguments.size(), nullptr)
                              ? held(argument)
                              : wide(argument));
    return CreateIntrinsic(wideType(call.getType()), call.getIntrinsicID(), arguments);
  }

  const OneStep& step_;
  const Divergence& divergence_;
  int lanes_;
  Function* function_ = nullptr;
  BasicBlock* givenUp_ = nullptr;
  SmallVector<Value*> arguments_;
  /// Of the block being emitted; null where all lanes run.
  Value* mask_ = nullptr;
  DenseMap<const Value*, Value*> inBlock_;
  DenseMap<const Value*, AllocaInst*> values_, incoming_;
  DenseMap<const BasicBlock*, AllocaInst*> waiting_;
  DenseMap<const BasicBlock*, BasicBlock*> starts_;
  /// The blocks further on that lanes may be waiting for.
  DenseSet<const BasicBlock*> awaited_;
  /// The stores that wait for the last of them.
  SmallVector<StoreInst*> row_;
};

} // namespace

Function* widen(const OneStep& step, const Divergence& divergence, int lanes) {
  return Widener(step, divergence, lanes).emitFunction();
}

} // namespace tensorspool::native
