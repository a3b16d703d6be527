#include "RegionKernel.h"

#include "tensorspool/Native/Emit.h"

#include <mlir/Transforms/RegionUtils.h>

namespace tensorspool::cuda {

using namespace mlir;

namespace {

int64_t bytesOf(Value value) { return elementCount({elementCount(shapeOf(value)), sizeOf(dtypeOf(value))}); }

} // namespace

bool isView(Operation* op) {
  if (isa_and_present<spool::RoomOp, spool::TruthOp, spool::BranchOp>(op) ||
      is(op, Op::TensorListFromTensor) || (is(op, Op::ZerosLike, Op::OnesLike) && native::hasInlineForm(op)))
    return true;
  bool repeats = is(op, Op::Fill, Op::BroadcastTo) ||
                 (is(op, Op::Tile) && elementCount(shapeOf(op->getOperand(0))) == 1);
  return repeats && native::hasInlineForm(op) && shapeOf(op->getOperand(!is(op, Op::Fill))).isFull() &&
         llvm::none_of(op->getUsers(), [](Operation* user) { return is(user, Op::TensorListFromTensor); });
}

std::string amountOf(ValueRange tensors) {
  int64_t bytes = 0;
  for (Value tensor : tensors)
    bytes += std::max<int64_t>(bytesOf(tensor), 0);
  bool isAll = llvm::all_of(tensors, [](Value tensor) { return bytesOf(tensor) >= 0; });
  return isAll ? llvm::formatv("{0:N} bytes", bytes).str() : "as many bytes as the run finds";
}

RegionKernel::RegionKernel(spool::ParallelOp region, Tile tile, int64_t rows)
    : region_(region), tile_(tile), rows_(rows) {
  llvm::SetVector<Value> values;
  auto read = [&](OpOperand& use) {
    if (!constantOf(use.get()) && values.insert(use.get()))
      inputs_.push_back(&use);
  };
  visitUsedValuesDefinedAbove(region.getRegion(), region.getRegion(), [&](OpOperand* use) {
    if (Operation* view = use->get().getDefiningOp(); !isView(view))
      read(*use);
    else if (views_.insert(view))
      llvm::for_each(view->getOpOperands(), read);
  });

  SmallVector<Value> all(values.getArrayRef());
  llvm::append_range(all, region.getOutputs());
  std::vector<Kernel::Operand> operands;
  for (Value value : all) {
    bool isOutput = operands.size() >= values.size();
    if (!isa<RankedTensorType>(value.getType()) || holdsObjects(dtypeOf(value)) ||
        (isOutput && !value.getDefiningOp<spool::BufferOp>()))
      refuse("it uses strings, resources or a tensor of unknown rank");
    // An argument may be on the GPU already.
    bool isPassed = !isOutput &&
                    (value.getDefiningOp() || !isa<func::FuncOp>(value.getParentBlock()->getParentOp())) &&
                    bytesOf(value) > 0 && bytesOf(value) <= static_cast<int64_t>(sizeof(int64_t));
    operands.push_back({isOutput, isPassed, bytesOf(value)});
  }
  draft_ = std::make_unique<Draft>(teamSizeFor(region, tile), std::move(operands), [&](Kernel& kernel) {
    return native::emitKernel(region, values.getArrayRef(), views(), kernel.function, kernel);
  });
}

std::string RegionKernel::description() const {
  int size = draft_->image().teamSize;
  std::string each = tile_ == Tile::Step ? "iteration" : rows_ == 1 ? "row" : std::to_string(rows_) + " rows";
  std::string threads = size == KernelImage::kWholeGrid ? "all threads of the GPU"
                        : tile_ == Tile::WholeLoop ? llvm::formatv("one block of {0} threads", size).str()
                        : size == 1 ? "a thread for each " + each
                                    : llvm::formatv("{0} threads for each {1}", size, each).str();
  spool::ParallelOp region = region_;
  return llvm::formatv("one kernel{0}, with {1}{2}; it reads {3} and writes {4}",
                       tile_ == Tile::Ops ? " for the ops up to here" : "", threads,
                       tile_ == Tile::WholeLoop ? ", which wait for each other where rows meet" : "",
                       amountOf(llvm::map_to_vector(inputs_, std::mem_fn(&OpOperand::get))),
                       amountOf(region.getOutputs()));
}

CompiledKernel RegionKernel::launch(int64_t number, const Cache& cache) {
  CompiledKernel kernel{draft_->finish("kernel_" + std::to_string(number), cache),
                        static_cast<int>(inputs_.size())};
  SmallVector<Value> operands = llvm::map_to_vector(inputs_, [](OpOperand* use) { return use->get(); });
  auto buffers =
      llvm::map_to_vector(region_.getOutputs(), [](Value output) { return output.getDefiningOp(); });
  for (Operation* buffer : buffers) {
    runtime::Shape& shape = kernel.outputs.emplace_back(shapeOf(buffer->getResult(0)));
    auto sizes = buffer->operand_begin();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] >= 0)
        continue;
      if (Value size = *sizes++; size.getDefiningOp<spool::RoomOp>())
        shape[axis] = CompiledKernel::kRoom;
      else
        operands.push_back(size);
    }
  }
  OpBuilder builder(region_);
  Location location = region_.getLoc();
  auto launch = LaunchOp::create(builder, location, region_.getSucceeded().getType(),
                                 region_.getFilled().getTypes(), region_.getTiles(), operands, number);
  launch->setAttr(kSiteName, builder.getStringAttr("_Launch"));
  if (!region_.getRaises()) {
    region_->replaceAllUsesWith(launch);
    region_.erase();
    llvm::for_each(buffers, std::mem_fn(&Operation::erase));
    return kernel;
  }
  // The CPU runs the region as it is, to word the error.
  scf::IfOp branch =
      spool::createBranch(builder, location, launch.getSucceeded(), launch.getFilled().getTypes());
  branch->setAttr(spool::kRareElse, builder.getUnitAttr());
  region_.getFilled().replaceAllUsesWith(branch.getResults());
  region_.setLanes(0);
  buffers.push_back(region_);
  for (Operation* op : buffers)
    op->moveBefore(branch.elseBlock(), branch.elseBlock()->end());
  for (auto [block, results] :
       {std::pair(branch.thenBlock(), launch.getFilled()), {branch.elseBlock(), region_.getFilled()}}) {
    builder.setInsertionPointToEnd(block);
    scf::YieldOp::create(builder, location, results);
  }
  return kernel;
}

bool isReadOnGpu(OpOperand& operand, const CompiledKernel& kernel) {
  int index = static_cast<int>(operand.getOperandNumber()) - 1;
  return index >= 0 && index < kernel.inputs &&
         llvm::is_contained(kernel.image.parameters, Parameter{Parameter::Address, index});
}

} // namespace tensorspool::cuda
