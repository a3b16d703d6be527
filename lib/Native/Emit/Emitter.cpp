#include "Emitter.h"

#include "Recipes.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"
#include "tensorspool/Native/Marks.h"

#include <llvm/Support/SaveAndRestore.h>

namespace tensorspool::native {

using mlir::Operation;
using mlir::Value;

namespace {

/// A recipe with several readers is worked out again by each, if it costs no more than this.
constexpr int kRepeatedCost = 1;
/// Up to this cost a recipe has no branches, so LLVM merges its copies within one loop.
constexpr int kMergedCost = 15;
/// Longer recipes run out of registers.
constexpr int kLongestRecipe = 80;
constexpr size_t kLongestBlock = 1000;
constexpr int64_t kMostIntegerOperands = 32;

/// Gives up an inline form, whose code could not be made to fit together.
struct AlwaysFails : std::exception {};

InlineForm inlineFormOf(Operation* op) {
  static const InlineForms forms = [] {
    InlineForms all;
    for (auto add : {addElementwiseForms, addViewForms, addAssemblyForms, addIndexingForms, addReductionForms,
                     addProductForms, addSmallLinalgForms, addListForms, addRandomForms, addStencilForms,
                     addMatrixForms})
      add(all);
    return all;
  }();
  return forms.lookup(tfName(op));
}

InlineForm teamFormOf(Operation* op) {
  static const InlineForms forms = [] {
    InlineForms all;
    addTeamForms(all);
    return all;
  }();
  return forms.lookup(tfName(op));
}

/// Most inline forms need the rank of each operand, and dtypes that generated code computes with.
bool hasPlainOperands(Operation* op) {
  if (is(op, Family::List, Op::Shape, Op::Size, Op::Assert))
    return true;
  return llvm::all_of(op->getOperands(),
                      [](Value value) { return isInline(dtypeOf(value)) && shapeOf(value).hasRank(); }) &&
         llvm::all_of(op->getResults(), [](Value value) { return isInline(dtypeOf(value)); });
}

llvm::Constant* constantElement(Code& code, mlir::DenseElementsAttr elements, int64_t position) {
  DType dtype = tf::dtypeOf(elements.getType());
  auto real = [&](const llvm::APFloat& value) {
    return isHalf(dtype) ? llvm::ConstantFP::get(code.getContext(), llvm::APFloat(value.convertToFloat()))
                         : llvm::ConstantFP::get(code.getContext(), value);
  };
  if (isComplex(dtype)) {
    std::complex<llvm::APFloat> value = elements.getValues<std::complex<llvm::APFloat>>()[position];
    return llvm::ConstantStruct::getAnon({real(value.real()), real(value.imag())});
  }
  if (isFloating(dtype))
    return real(elements.getValues<llvm::APFloat>()[position]);
  return code.getInt(elements.getValues<llvm::APInt>()[position]);
}

/// The last op of the elementwise chain that an op begins, whose loop will do the work of them all.
Operation* endOfChain(Operation* op, runtime::Shape shape) {
  auto fuses = [&](Operation* link) {
    return is(link, Family::Elementwise) && inlineFormOf(link) && link->getBlock() == op->getBlock() &&
           shapeOf(link->getResult(0)) == shape;
  };
  for (int length = 0; length < kMergedCost && fuses(op) && op->hasOneUse() && fuses(*op->user_begin());
       ++length)
    op = *op->user_begin();
  return op;
}

/// The cost above which a value is better computed once, into memory, than left to its readers.
/// Ops that look only at the shape do not make a recipe run.
int dearestRecipeFor(Value value) {
  llvm::SmallPtrSet<Operation*, 4> readers, loops;
  for (Operation* user : value.getUsers())
    if (!is(user, Trait::ReadsOnlyShape)) {
      readers.insert(user);
      loops.insert(endOfChain(user, shapeOf(value)));
    }
  return readers.size() <= 1 ? kLongestRecipe : loops.size() == 1 ? kMergedCost : kRepeatedCost;
}

} // namespace

Emitter::Emitter(llvm::Function* function, runtime::ProgramImage& image, const EmitOptions& options)
    : code(function, options.vectorBytes), frame(code, image), image_(image), options_(options) {}

Array Emitter::operator[](Value value) {
  mlir::DenseElementsAttr elements = constantOf(value);
  if (!elements)
    return bindings_.at(value).array;
  Array array{.kind = Array::Registers, .dtype = dtypeOf(value), .dims = code.dimsOf(shapeOf(value))};
  if (code.fitsRegisters(array.dtype, array.shape())) {
    for (int64_t position = 0; position < elements.size(); ++position)
      array.chunks.push_back(constantElement(code, elements, position));
  } else if (isInline(array.dtype) && elements.isSplat() && !elements.empty()) {
    array = filled(array.dtype, array.dims, constantElement(code, elements, 0));
  } else {
    return frame.ofConstant(elements);
  }
  array.constant = elements;
  return array;
}

std::optional<Dims> Emitter::integersIn(int operand) {
  Array array = in(operand);
  if (!isInteger(array.dtype) || array.size().value_or(INT64_MAX) > kMostIntegerOperands)
    return std::nullopt;
  Dims values;
  for (int64_t position = 0; position < array.size(); ++position)
    values.push_back(code.toIndex(code.scalar(array, position), array.dtype));
  return values;
}

std::optional<int> Emitter::axisIn(int operand, int rank) {
  std::optional<Integers> axis = constantIn(operand);
  return axis && axis->size() == 1 ? normalAxis(axis->front(), rank) : std::nullopt;
}

void Emitter::bind(Value value, Array array) {
  frame.cells.hold(array);
  unbind(value);
  bindings_[value] = {std::move(array), depth_, bindingCount_++};
}

void Emitter::unbind(llvm::ArrayRef<Value> values) {
  for (Value value : values)
    if (auto found = bindings_.find(value); found != bindings_.end()) {
      frame.cells.drop(found->second.array);
      bindings_.erase(found);
    }
}

bool Emitter::needsSlot(int result) {
  Value value = op->getResult(result);
  int64_t size = Cells::keptBytes(dtypeOf(value), shapeOf(value));
  return !code.isScalar && !code.fitsRegisters(dtypeOf(value), shapeOf(value)) &&
         llvm::any_of(value.getUses(), [&](mlir::OpOperand& use) {
           Operation* user = use.getOwner();
           return (!inlineFormOf(user) && !mlir::isa<spool::StoreOp, spool::CutOp, spool::LoadOp>(user)) ||
                  (is(user, Trait::UpdatesFirst) && use.getOperandNumber() == 0) ||
                  (is(user, Op::TensorListPushBack) && size >= kLargeItemBytes);
         });
}

bool Emitter::define(Array array, int result) {
  Value value = op->getResult(result);
  // A list that is only read stays the tensor that it was made from. See ListForms.cpp.
  if (dtypeOf(value) == DType::Variant && array.dtype != DType::Variant) {
    bind(value, std::move(array));
    return true;
  }
  runtime::Shape proven = shapeOf(value);
  if (!compatible(proven, array.shape()))
    runtime::fail(runtime::Code::Internal, tfName(op).str(), " gives shape ", array.shape(), " instead of ",
                  proven);
  for (auto [dim, size] : llvm::zip(array.dims, proven))
    dim = size >= 0 ? code.index(size) : dim;
  if (value.use_empty())
    return true;
  bool small = code.fitsRegisters(array.dtype, array.shape());
  // A number that is loaded at once no longer holds its memory.
  if (small && (array.kind == Array::Lazy || (array.kind == Array::Memory && array.size() <= 4)))
    array = code.inRegisters(array);
  else if (array.kind == Array::Lazy && array.cost > dearestRecipeFor(value))
    array = frame.copyOf(array, needsSlot(result));
  else if (!small && !array.whole && (!array.isContiguous() || array.owner == runtime::kNoOwner) &&
           llvm::any_of(value.getUsers(), [](Operation* user) { return is(user, Op::TensorListFromTensor); }))
    array = frame.copyOf(array, true);
  bind(value, std::move(array));
  return true;
}

void Emitter::check(Ir condition) {
  if (known(condition) == 0)
    throw AlwaysFails();
  if (known(condition))
    return;
  code.leaveUnless(condition, [&] {
    std::vector<Passed> operands;
    for (Value value : op->getOperands()) {
      Passed& operand = operands.emplace_back(Passed{(*this)[value]});
      const Array& array = operand.array;
      bool mayBeIndices = isInteger(array.dtype) && (array.kind != Array::Lazy || operands.size() > 1);
      if (!array.whole && !array.constant && !mayBeIndices)
        operand.placeholder = runtime::Source::Zeros;
    }
    frame.refuse(op, operands);
  });
}

void Emitter::check(Ir condition, llvm::StringRef message) {
  code.leaveUnless(condition, [&] { frame.fail(op, message); });
}

bool Emitter::isDonatable(int operand) {
  Value value = op->getOperand(operand);
  auto found = bindings_.find(value);
  if (found == bindings_.end() || !endsHere(value) || llvm::count(op->getOperands(), value) > 1)
    return false;
  const Array& array = found->second.array;
  return array.owner >= 0 && (array.whole || array.isContiguous()) && frame.cells.holders(array.owner) == 1;
}

void Emitter::detachReaders(Value value) {
  auto found = bindings_.find(value);
  if (found == bindings_.end() || !found->second.array.whole || !endsHere(value))
    return;
  Cell slot = found->second.array.owner;
  if (slot < 0 || frame.cells.holders(slot) == 1)
    return;
  llvm::SmallVector<Value> readers;
  for (auto& [other, binding] : bindings_)
    if (binding.depth == depth_ && !binding.array.whole && llvm::is_contained(binding.array.cells, slot))
      readers.push_back(other);
  storeInOrder(readers);
}

void Emitter::storeInOrder(llvm::MutableArrayRef<Value> readers) {
  // The cache's key is the generated code, so that must not depend on addresses.
  llvm::sort(readers, [&](Value a, Value b) { return bindings_.at(a).serial < bindings_.at(b).serial; });
  for (Value reader : readers)
    bind(reader, frame.stored(bindings_.at(reader).array));
}

Array Emitter::take(int operand) {
  detachReaders(op->getOperand(operand));
  Array array = in(operand);
  bool donated = isDonatable(operand);
  return donated && array.whole ? array : frame.share(array, donated);
}

Array Emitter::writable(int operand) {
  Array input = in(operand);
  if (code.team && freeForUpdate(op->getOperand(operand)))
    return input;
  if (input.owner < 0 || !input.isContiguous() || code.fitsRegisters(input.dtype, input.shape()))
    return frame.copyOf(input, needsSlot());
  Array own = take(operand);
  own.data = code.callRuntime("own", {frame.self(), frame.slotAddress(own.owner)}, true);
  return own;
}

bool Emitter::isSpareFor(Value value, Operation* user) const {
  return bindings_.contains(value) && value.hasOneUse() &&
         llvm::is_contained(lastUses_->endingAt(user), value);
}

std::vector<Passed> Emitter::passedOperands() {
  std::vector<Passed> operands;
  for (int operand = 0; operand < static_cast<int>(op->getNumOperands()); ++operand)
    operands.push_back({in(operand), isDonatable(operand)});
  return operands;
}

void Emitter::computeUpdate() {
  for (Value value : op->getOperands()) {
    auto found = bindings_.find(value);
    if (found == bindings_.end() || found->second.depth != depth_ || found->second.array.kind != Array::Lazy)
      continue;
    Array recipe = found->second.array;
    bool isLarge = recipe.size().value_or(INT64_MAX) >= kLargeItemBytes / sizeOf(recipe.dtype);
    bind(value, frame.copyOf(recipe, /*inSlot=*/isLarge));
  }
  frame.sweep();
}

void Emitter::callKernel() {
  if (code.team)
    refuseKernel("has no code for a GPU at this dtype and shape");
  if (effectOf(op) == Effect::ChangesState && op->getNumOperands() > 1 && isHandle(op->getOperand(0)))
    computeUpdate();
  if (is(op, Trait::UpdatesFirst) && op->getNumOperands() > 0)
    detachReaders(op->getOperand(0));
  auto slots = llvm::map_to_vector(op->getResults(), [&](Value) { return frame.cells.newSlot(); });
  frame.callKernel(op, passedOperands(), slots);
  for (auto [index, result] : llvm::enumerate(op->getResults()))
    define(frame.inSlot(slots[index], dtypeOf(result), shapeOf(result)), index);
}

void Emitter::emitOp() {
  if (mlir::isa<mlir::scf::WhileOp>(op))
    return emitLoop();
  if (mlir::isa<spool::ParallelOp>(op))
    return emitRegion();
  if (emitBufferOp())
    return;
  if (op->getNumRegions() > 0)
    return emitBranches();
  if (mlir::isa<spool::TruthOp, spool::BranchOp>(op))
    return bind(op->getResult(0), {.kind = Array::Registers, .chunks = {selector(op->getOperand(0))}});
  // An earlier op may have done this one's work along with its own.
  if (op->getNumResults() == 1 && (constantOf(op->getResult(0)) || bindings_.contains(op->getResult(0))))
    return;
  if (mlir::isa<spool::CastOp>(op) && merge(in(0).shape(), shapeOf(op->getResult(0))) == in(0).shape())
    return bind(op->getResult(0), in(0));
  auto emits = [&](InlineForm form) { return form && hasPlainOperands(op) && kernelFor(op) && form(*this); };
  try {
    if (!(options_.inlineForms && emits(inlineFormOf(op))) && !(code.team && emits(teamFormOf(op))))
      callKernel();
  } catch (const AlwaysFails&) {
    callKernel();
  }
}

void Emitter::emitBlock(mlir::Block& block, llvm::ArrayRef<Value> handed, llvm::function_ref<void()> end) {
  LastUses lastUses(block, handed);
  llvm::SaveAndRestore outerUses(lastUses_, static_cast<const LastUses*>(&lastUses));
  llvm::SaveAndRestore outerOp(op);
  unbind(lastUses.endingAt(nullptr));
  frame.sweep();
  for (Operation& next : block.without_terminator()) {
    op = &next;
    emitBetweenMarks(code, op, [&] { emitOp(); });
    unbind(lastUses.endingAt(op));
    frame.sweep();
    // LLVM's time on a block grows faster than its length, and it merges blocks that no branch divides.
    if (code.GetInsertBlock()->size() > kLongestBlock)
      frame.stopIfInterrupted();
  }
  op = block.getTerminator();
  end();
}

void Emitter::emitFunction(mlir::func::FuncOp function) {
  llvm::SmallVector<Cell> slots;
  for (Value argument : function.getArguments()) {
    image_.arguments.push_back({dtypeOf(argument), shapeOf(argument)});
    slots.push_back(frame.cells.newSlot());
  }
  for (auto [argument, slot] : llvm::zip(function.getArguments(), slots)) {
    Array array = frame.inSlot(slot, dtypeOf(argument), shapeOf(argument));
    if (array.dtype == DType::Variant)
      frame.forgetCursor(slot);
    bind(argument,
         array.kind == Array::Memory && array.size() <= 4 && array.size() ? code.inRegisters(array) : array);
  }
  emitBlock(function.front(), {}, [&] {
    Meeting exit = meetingFor(op->getOperandTypes(), [](size_t) { return true; });
    for (auto [index, result] : llvm::enumerate(op->getOperands())) {
      image_.results.push_back({dtypeOf(result), shapeOf(result)});
      exit.slots[index] = index;
    }
    flowInto(exit, op->getOperands(), lastUses_->endingAt(op));
    code.SetInsertPoint(exit.block);
    code.CreateRetVoid();
  });
  image_.slotCount = std::max<int64_t>(image_.slotCount, image_.results.size());
}

bool hasInlineForm(Operation* op) { return inlineFormOf(op) && hasPlainOperands(op); }

bool hasFormForTeam(Operation* op) { return (inlineFormOf(op) || teamFormOf(op)) && hasPlainOperands(op); }

runtime::ProgramImage emit(mlir::func::FuncOp function, llvm::Module& module, llvm::StringRef symbol,
                           const EmitOptions& options) {
  llvm::LLVMContext& context = module.getContext();
  auto* type =
      llvm::FunctionType::get(llvm::Type::getVoidTy(context), {llvm::PointerType::get(context, 0)}, false);
  auto* entry = llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, symbol, module);
  entry->setDoesNotThrow();
  runtime::ProgramImage image;
  Emitter(entry, image, options).emitFunction(function);
  return image;
}

} // namespace tensorspool::native
