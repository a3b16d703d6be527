// A `spool.parallel` as the code of a GPU's kernel. See Native/Team.h.
#include "Recipes.h"
#include "Unstacked.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

namespace tensorspool::native {

using mlir::Operation;
using mlir::Value;

void Code::shareElements(const Dims& dims, llvm::function_ref<void(const Index&)> body) {
  team->shareOut(*this, product(dims), [&](Ir position) {
    Index at{.at = Dims(dims.size(), index(0))};
    int outermost = llvm::find_if(dims, [](Ir dim) { return known(dim) != 1; }) - dims.begin();
    // Without a remainder, LLVM can see that an address made of the coordinates is that of the position.
    for (int axis = std::ssize(dims) - 1; axis >= outermost; --axis) {
      Ir rest = axis == outermost        ? index(0)
                : known(dims[axis]) == 1 ? position
                                         : CreateUDiv(position, dims[axis]);
      at.at[axis] = sub(position, mul(rest, dims[axis]));
      position = rest;
    }
    body(at);
  });
}

Array Frame::allocateForTeam(DType dtype, const Dims& dims) {
  // In floating point, where it cannot overflow.
  llvm::Type* real = code_.getDoubleTy();
  Ir bytes = llvm::ConstantFP::get(real, sizeOf(dtype)), most = llvm::ConstantFP::get(real, 0x1p52);
  for (Ir dim : dims)
    bytes = code_.CreateFMul(bytes, code_.CreateSIToFP(dim, real));
  bytes = code_.CreateFPToSI(code_.CreateSelect(code_.CreateFCmpOLT(bytes, most), bytes, most),
                             code_.getInt64Ty());
  // The cell only tells which values read this memory.
  return teamMemory.emplace_back(Array{.kind = Array::Memory,
                                       .dtype = dtype,
                                       .dims = dims,
                                       .data = code_.team->memory(code_, bytes),
                                       .cells = {cells.newScratch(1)}});
}

void Emitter::refuseKernel(const char* reason) {
  runtime::Origin origin = tf::siteOf(op).origin;
  origin.op = origin.op.empty() ? "A loop or a branch" : origin.op;
  throw runtime::Error(runtime::Code::Unimplemented, reason, origin);
}

bool Emitter::freeForUpdate(Value value) {
  Array array = (*this)[value];
  if (!array.isContiguous() || array.cells.size() != 1 || !endsHere(value) ||
      llvm::count(op->getOperands(), value) > 1)
    return false;
  llvm::SmallVector<Value> readers;
  for (auto& [other, binding] : bindings_) {
    if (other == value || !llvm::is_contained(binding.array.cells, array.cells[0]))
      continue;
    if (binding.depth != depth_ ||
        binding.array.size().value_or(INT64_MAX) >= array.size().value_or(INT64_MAX) ||
        mlir::isa_and_present<spool::BufferOp, spool::CutOp>(other.getDefiningOp()))
      return false;
    readers.push_back(other);
  }
  storeInOrder(readers);
  return frame.cells.holders(array.cells[0]) == 1;
}

/// A team has no slots to swap, so each value that is too large for registers is copied to a home of its own.
void Emitter::flowIntoHomes(Meeting& meeting, mlir::ValueRange values, llvm::MutableArrayRef<Array> arrays) {
  llvm::SmallVector<size_t> waiting;
  for (auto [position, array, phis, home] : llvm::enumerate(arrays, meeting.phis, meeting.homes)) {
    if (phis)
      continue;
    if (!array.ranked || !isInline(array.dtype) || dtypeOf(values[position]) != array.dtype ||
        (!array.size() && !home && !mlir::isa<mlir::scf::WhileOp>(op)))
      refuseKernel("has a value whose shape or dtype no kernel handles");
    if (!home) {
      home = frame.allocate(array.dtype, array.dims);
      home->cells.clear();
    }
    if (known(sameDims(code, home->dims, array.dims)) == 0)
      refuseKernel("has a value whose shape changes");
    require(sameDims(code, home->dims, array.dims));
    array.dims = home->dims;
    if (!array.isContiguous() || array.data != home->data)
      waiting.push_back(position);
  }
  if (meeting.olderMemory)
    return rotateHomes(meeting, arrays, waiting);
  // A home is overwritten once nothing that is still to be copied reads it.
  auto isFree = [&](size_t home) {
    return llvm::none_of(waiting, [&](size_t other) {
      return llvm::any_of(meeting.homes[home]->cells,
                          [&](Cell cell) { return llvm::is_contained(arrays[other].cells, cell); });
    });
  };
  llvm::SmallDenseSet<size_t> setAside;
  while (!waiting.empty()) {
    if (auto* next = llvm::find_if(waiting, isFree); next != waiting.end()) {
      code.copy(arrays[*next], *meeting.homes[*next]);
      waiting.erase(next);
      continue;
    }
    size_t blocker = *llvm::max_element(waiting, [&](size_t a, size_t b) {
      return std::pair(!setAside.contains(a), arrays[a].cost) <
             std::pair(!setAside.contains(b), arrays[b].cost);
    });
    setAside.insert(blocker);
    arrays[blocker] = frame.copyOf(arrays[blocker]);
    arrays[blocker].cells.clear();
  }
}

/// In the grid's memory a copy is slow, and needs a barrier more. So a loop's variables trade homes instead.
void Emitter::letHomesRotate(Meeting& step) {
  llvm::IRBuilder header(step.block);
  for (std::optional<Array>& home : step.homes)
    if (home) {
      llvm::PHINode* address = header.CreatePHI(code.getPtrTy(), 2);
      address->addIncoming(std::exchange(home->data, address), code.GetInsertBlock());
    }
  step.olderMemory = frame.teamMemory.size();
}

/// Each variable that moves takes the home of another, or memory that the step has filled. That memory is
/// replaced, for the next step, by a home that nobody took.
void Emitter::rotateHomes(Meeting& step, llvm::MutableArrayRef<Array> arrays, llvm::ArrayRef<size_t> moving) {
  auto isAllOf = [](const Array& array, const Array& memory) {
    return array.isContiguous() && array.data == memory.data && array.dtype == memory.dtype &&
           llvm::equal(array.dims, memory.dims, [](Ir a, Ir b) { return Code::same(a, b); });
  };
  llvm::SmallDenseMap<Ir, size_t> takers;
  llvm::SmallVector<size_t> takersOfSpares;
  for (size_t variable : moving) {
    Array& array = arrays[variable];
    bool isFree = !takers.contains(array.data);
    if (isFree && llvm::any_of(moving, [&](size_t other) { return isAllOf(array, *step.homes[other]); })) {
      takers[array.data] = variable;
      continue;
    }
    if (!isFree || llvm::none_of(llvm::drop_begin(frame.teamMemory, *step.olderMemory),
                                 [&](const Array& memory) { return isAllOf(array, memory); }))
      array = frame.copyOf(array);
    takers[array.data] = variable;
    takersOfSpares.push_back(variable);
  }
  for (auto [array, home] : llvm::zip(arrays, step.homes))
    if (home)
      llvm::cast<llvm::PHINode>(home->data)->addIncoming(array.data, code.GetInsertBlock());
  for (size_t variable : takersOfSpares) {
    const Array* left = &*step.homes[variable];
    while (takers.contains(left->data))
      left = &*step.homes[takers.at(left->data)];
    llvm::BasicBlock* before = llvm::cast<llvm::PHINode>(left->data)->getIncomingBlock(0);
    llvm::PHINode* spare = llvm::PHINode::Create(code.getPtrTy(), 2, "", step.block->begin());
    arrays[variable].data->replaceAllUsesWith(spare);
    spare->addIncoming(left->data, code.GetInsertBlock());
    llvm::IRBuilderBase::InsertPointGuard restore(code);
    code.SetInsertPoint(before->getTerminator());
    spare->addIncoming(frame.allocate(left->dtype, left->dims).data, before);
  }
}

void Emitter::emitKernel(Operation* region, mlir::ValueRange inputs, llvm::ArrayRef<Operation*> views,
                         Team& team) {
  code.isScalar = true;
  code.team = &team;
  frame.wordsErrors = false;
  int operand = 0;
  auto arrayOf = [&](Value value) {
    Array array{.kind = Array::Memory, .dtype = dtypeOf(value), .data = team.addressOfOperand(operand)};
    for (auto [axis, dim] : llvm::enumerate(shapeOf(value)))
      array.dims.push_back(dim < 0 ? team.dimensionOfOperand(operand, axis) : code.index(dim));
    ++operand;
    return array;
  };
  for (Value input : inputs) {
    Array array = arrayOf(input);
    bind(input, array.size() > 0 && array.size() <= 4 ? code.inRegisters(array) : array);
  }
  for (Operation* view : views) {
    op = view;
    if (!is(view, Op::TensorListFromTensor))
      emitOp();
    else if (!keepUnstacked(*this))
      refuseKernel("unstacks a tensor into a TensorArray that the loop also writes to");
  }
  op = region;
  auto outputs = llvm::map_to_vector<2>(region->getOperands().drop_front(), arrayOf);
  team.forEachTile(code, [&](Ir tile) { emitTile(tile, outputs); });
}

std::vector<runtime::Tensor> emitKernel(Operation* region, mlir::ValueRange inputs,
                                        llvm::ArrayRef<Operation*> views, llvm::Function* function,
                                        Team& team) {
  runtime::ProgramImage image;
  Emitter(function, image, {}).emitKernel(region, inputs, views, team);
  return std::move(image.constants);
}

} // namespace tensorspool::native
