// Loops and branches. Small values cross them in registers, and all others in slots.
#include "Emitter.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Transforms/RegionUtils.h>

namespace tensorspool::native {

using mlir::Value;
namespace scf = mlir::scf;

namespace {

/// A buffer of static size can serve again when its value is dead. Any other may be the storage of a list,
/// which a stale reference would force to copy.
int64_t keptBytes(mlir::Type type, bool inLoop) {
  runtime::Shape shape = tf::shapeOf(mlir::cast<mlir::TensorType>(type));
  return inLoop && shape.isFull() ? Cells::keptBytes(tf::dtypeOf(type), shape) : Cells::kEmptied;
}

/// Of a GPU's thread, which would store all of a variable's registers to change the ones that a step picks.
bool isBetterInMemory(Value next) {
  mlir::Operation* update = uncast(next).getDefiningOp();
  return is(update, Trait::UpdatesFirst) && elementCount(shapeOf(next)) > kMostSelected &&
         !constantOf(update->getOperand(1));
}

/// Registers cannot be indexed, so each such read would first store them all.
bool isIndexedIn(mlir::Operation* loop, Value value) {
  return llvm::any_of(value.getUsers(), [&](mlir::Operation* user) {
    return (is(user, Trait::Indexes) || mlir::isa<spool::LoadOp>(user)) && loop->isAncestor(user) &&
           user->getOperand(0) == value && !constantOf(user->getOperand(1));
  });
}

} // namespace

Ir Emitter::selector(Value value) {
  Array array = (*this)[value];
  bool isBranch = op->getResult(0).getType().isIndex();
  if (array.rank() == 0 && array.dtype == (isBranch ? DType::Int32 : DType::Bool))
    return isBranch ? code.toIndex(code.scalar(array), array.dtype) : code.scalar(array);
  Cell slot = frame.cells.newSlot();
  frame.callKernel(op, {{array}}, slot);
  return code.scalar(frame.inSlot(slot, isBranch ? DType::Int64 : DType::Bool, {}));
}

llvm::SetVector<Value> Emitter::prepareCaptures() {
  llvm::SetVector<Value> captures;
  mlir::getUsedValuesDefinedAbove(op->getRegions(), captures);
  for (Value value : captures) {
    auto found = bindings_.find(value);
    if (found == bindings_.end() || found->second.depth != depth_)
      continue;
    // A copy of a buffer would miss the stores, and a tile reads only a few of an input's rows at each step.
    if (mlir::isa_and_present<spool::CutOp, spool::BufferOp>(value.getDefiningOp()) ||
        (mlir::isa<spool::ParallelOp>(value.getParentBlock()->getParentOp()) &&
         mlir::isa<mlir::BlockArgument>(value)))
      continue;
    Array array = found->second.array;
    int axis = array.innerAxis();
    bool scattered = array.kind == Array::Memory && axis >= 0 && known(code.stridesOf(array)[axis]) != 1 &&
                     known(code.stridesOf(array)[axis]) != 0;
    bool indexed = array.kind == Array::Registers && array.size() > 4 && isIndexedIn(op, value);
    if ((array.kind == Array::Lazy && array.cost > 0) ||
        ((scattered || indexed) && mlir::isa<scf::WhileOp, spool::ParallelOp>(op)))
      bind(value, frame.copyOf(array));
  }
  for (Value value : lastUses_->endingAt(op))
    if (dtypeOf(value) == DType::Variant || !mlir::isa<scf::WhileOp, spool::ParallelOp>(op))
      detachReaders(value);
  frame.sweep();
  return captures;
}

Emitter::Meeting Emitter::meetingFor(mlir::TypeRange types, llvm::function_ref<bool(size_t)> needsMemory) {
  Meeting meeting{.block = code.block()};
  llvm::IRBuilderBase::InsertPointGuard restore(code);
  code.SetInsertPoint(meeting.block);
  meeting.slots.resize(types.size());
  meeting.homes.resize(types.size());
  for (auto [position, type] : llvm::enumerate(types)) {
    runtime::Shape shape = tf::shapeOf(mlir::cast<mlir::TensorType>(type));
    std::optional<llvm::SmallVector<Ir>>& phis = meeting.phis.emplace_back();
    if (!(needsMemory && needsMemory(position)) && code.fitsRegisters(tf::dtypeOf(type), shape))
      phis = llvm::map_to_vector(code.chunkTypes(tf::dtypeOf(type), shape),
                                 [&](llvm::Type* chunk) -> Ir { return code.CreatePHI(chunk, 2); });
  }
  return meeting;
}

void Emitter::flowInto(Meeting& meeting, mlir::ValueRange values, llvm::ArrayRef<Value> ending) {
  std::vector<Array> arrays;
  for (auto [value, phis] : llvm::zip(values, meeting.phis))
    arrays.push_back(phis ? code.inRegisters((*this)[value]) : (*this)[value]);
  if (code.team) {
    flowIntoHomes(meeting, values, arrays);
    unbind(ending);
    frame.sweep();
  } else {
    unbind(ending);
    flowIntoSlots(meeting, arrays);
  }
  for (auto [array, phis] : llvm::zip(arrays, meeting.phis))
    if (phis)
      for (auto [phi, chunk] : llvm::zip_equal(*phis, array.chunks))
        llvm::cast<llvm::PHINode>(phi)->addIncoming(chunk, code.GetInsertBlock());
  code.CreateBr(meeting.block);
}

void Emitter::flowIntoSlots(Meeting& meeting, llvm::MutableArrayRef<Array> arrays) {
  // Give each value a slot of its own. Nothing is overwritten until all have been read.
  llvm::SmallDenseSet<Cell> taken;
  for (auto [array, phis] : llvm::zip(arrays, meeting.phis)) {
    if (phis)
      continue;
    bool isFree = array.whole && array.owner >= 0 && frame.cells.holders(array.owner) == 0;
    if (!isFree || taken.contains(array.owner))
      array = frame.share(array);
    taken.insert(array.owner);
  }
  for (const Array& array : arrays)
    frame.cells.hold(array);
  frame.sweep();

  // A slot that is not in use is empty or keeps a spare buffer, so swapping with it loses nothing.
  for (auto [array, phis, target] : llvm::zip(arrays, meeting.phis, meeting.slots)) {
    if (phis)
      continue;
    if (!target)
      target = array.owner;
    if (*target != array.cells[0] && array.dtype == DType::Variant)
      frame.forgetCursor(*target);
    if (*target == array.owner)
      continue;
    code.callRuntime("swap", {frame.slotAddress(array.owner), frame.slotAddress(*target)});
    Cell from = array.owner;
    for (Array& other : arrays)
      if (other.owner == *target || other.owner == from)
        other.owner = other.owner == from ? *target : from;
  }
  for (const Array& array : arrays)
    frame.cells.drop(array);
  frame.cells.sweep();
}

void Emitter::arrive(Meeting& meeting, mlir::ValueRange values) {
  for (auto [value, phis, slot, home] : llvm::zip(values, meeting.phis, meeting.slots, meeting.homes)) {
    if (home) {
      home->cells = {frame.cells.newScratch(1)};
      bind(value, *home);
      continue;
    }
    if (phis) {
      bind(value, {.kind = Array::Registers,
                   .dtype = dtypeOf(value),
                   .dims = code.dimsOf(shapeOf(value)),
                   .chunks = *phis});
      continue;
    }
    frame.cells.claim(*slot, keptBytes(value.getType(), frame.loopDepth > 0));
    bind(value, frame.inSlot(*slot, dtypeOf(value), shapeOf(value)));
  }
}

Cell Emitter::slotFor(mlir::Operation* loop) { return loopSlots_[loop].emplace_back(image_.slotCount++); }

std::optional<Cell> Emitter::backlogFor(mlir::OpOperand& sum) {
  mlir::Operation* add = sum.getOwner();
  auto loop = mlir::dyn_cast<scf::WhileOp>(add->getParentOp());
  auto variable = mlir::dyn_cast<mlir::BlockArgument>(sum.get());
  if (!loop || !variable || variable.getOwner() != loop.getAfterBody() || !is(add, Op::AddN) ||
      onlyUpdate(loop, variable.getArgNumber()) != add)
    return std::nullopt;
  return backlogs_[loop.getResult(variable.getArgNumber())] = slotFor(loop);
}

void Emitter::emitLoop() {
  auto loop = mlir::cast<scf::WhileOp>(op);
  llvm::SetVector<Value> captures = prepareCaptures();
  Meeting step = meetingFor(loop.getResultTypes(), [&](size_t variable) {
    return code.team && isBetterInMemory(loop.getYieldOp().getOperand(variable));
  });
  flowInto(step, loop.getInits(), llvm::filter_to_vector(lastUses_->endingAt(op), [&](Value value) {
             return !captures.contains(value);
           }));
  if (code.team && code.team->isWholeGrid())
    letHomesRotate(step);
  llvm::BasicBlock *body = code.block(), *done = code.block();
  {
    llvm::SaveAndRestore depth(depth_, depth_ + 1), loopDepth(frame.loopDepth, frame.loopDepth + 1);
    code.SetInsertPoint(step.block);
    arrive(step, loop.getBeforeArguments());
    // The condition passes every variable on, so it leaves each in its slot.
    emitBlock(*loop.getBeforeBody(), {}, [&] {
      Ir condition = in(0).chunks[0];
      std::vector<Array> variables;
      for (Value variable : loop.getBeforeArguments())
        variables.push_back((*this)[variable]);
      for (auto [argument, array] : llvm::zip(loop.getAfterArguments(), variables))
        bind(argument, array);
      unbind(lastUses_->endingAt(op));
      frame.sweep();
      code.CreateCondBr(condition, body, done);
    });
    code.SetInsertPoint(body);
    frame.stopIfInterrupted();
    emitBlock(*loop.getAfterBody(), {}, [&] { flowInto(step, op->getOperands(), lastUses_->endingAt(op)); });
  }
  code.SetInsertPoint(done);
  arrive(step, loop.getResults());
  for (Value sum : loop.getResults())
    if (auto backlog = backlogs_.find(sum); backlog != backlogs_.end())
      code.callRuntime("finish_products",
                       {frame.self(), frame.slotAddress(backlog->second), (*this)[sum].data});
  for (Cell slot : loopSlots_.lookup(op))
    code.callRuntime("release", frame.slotAddress(slot));
}

void Emitter::emitBranches() {
  Ir choice = in(0).chunks[0];
  prepareCaptures();
  llvm::SmallVector<llvm::BasicBlock*> entries;
  for (size_t count = op->getNumRegions(); count > 0; --count)
    entries.push_back(code.block());
  if (auto cases = mlir::dyn_cast<scf::IndexSwitchOp>(op)) {
    llvm::SwitchInst* jump = code.CreateSwitch(choice, entries[0]);
    for (auto [label, entry] : llvm::zip(cases.getCases(), llvm::drop_begin(entries)))
      jump->addCase(code.getInt64(label), entry);
  } else {
    code.CreateCondBr(choice, entries[0], entries[1]);
  }

  // Whichever branch runs takes over the values that end here.
  llvm::SmallVector<Value> handed;
  std::vector<Array> arrays;
  for (Value value : lastUses_->endingAt(op))
    if (bindings_.contains(value)) {
      handed.push_back(value);
      arrays.push_back((*this)[value]);
    }
  unbind(handed);
  Cells before = frame.cells;
  Meeting end = meetingFor(op->getResultTypes());
  for (auto [region, entry] : llvm::zip(op->getRegions(), entries)) {
    llvm::SaveAndRestore depth(depth_, depth_ + 1);
    bool isRare = op->hasAttr(spool::kRareElse) && region.getRegionNumber() == 1 && !known(choice);
    llvm::SaveAndRestore inlineForms(options_.inlineForms, options_.inlineForms && !isRare);
    frame.cells = before;
    code.SetInsertPoint(entry);
    for (auto [value, array] : llvm::zip(handed, arrays))
      bind(value, array);
    emitBlock(region.front(), handed, [&] { flowInto(end, op->getOperands(), lastUses_->endingAt(op)); });
  }
  code.SetInsertPoint(end.block);
  arrive(end, op->getResults());
}

} // namespace tensorspool::native
