// Each loop gets the first of three places for which there is code: a kernel with a team for each row, a
// kernel whose one team takes all rows through each step, and the CPU.
#include "Fallbacks.h"
#include "PlaceCopies.h"
#include "RegionKernel.h"

namespace tensorspool::cuda {

using namespace mlir;

namespace {

struct Placed {
  std::vector<LoopPlan> plans;
  /// With the region that each replaces.
  SmallVector<std::pair<Operation*, RegionKernel>, 0> kernels;
};

/// Multiplying the inputs of several steps at once helps only the CPU, and ties the rows together.
void multiplyStepByStep(scf::WhileOp loop) {
  for (Operation* product : opsIn(loop, Op::MatMulOfRow)) {
    OpBuilder builder(product);
    product->replaceAllUsesWith(createTf(builder, product->getLoc(), Op::MatMul, product->getResultTypes(),
                                         product->getOperands().take_front(2), product->getAttrs()));
    product->erase();
  }
}

void prepareLoops(func::FuncOp function, ArrayRef<Place> places) {
  SmallVector<scf::WhileOp> loops;
  function.walk<WalkOrder::PreOrder>([&](scf::WhileOp loop) { loops.push_back(loop); });
  for (auto [loop, place] : llvm::zip(loops, places)) {
    if (place == Place::GpuRows)
      multiplyStepByStep(loop);
    if (place != Place::Cpu)
      spellOutCategorical(loop);
    // Any other function is the steps of a checkpointed loop, which are repeated in other portions.
    if (place != Place::Cpu && function.getName() == "main")
      reserveDraws(loop);
  }
}

/// Returns false if a loop had to move on to its next place, which may bring other loops to light.
bool tryPlaces(func::FuncOp function, ParallelTarget& target, Placed& placed,
               std::map<size_t, LoopPlan>& refusals) {
  bool isSettled = true;
  prepareLoops(function, target.places);
  for (LoopPlan& plan : parallelize(function, target)) {
    Place& place = target.places[plan.number];
    if (place == Place::Cpu) {
      placed.plans.push_back(std::move(plan));
      continue;
    }
    try {
      if (auto region = cast_if_present<spool::ParallelOp>(plan.region)) {
        using enum RegionKernel::Tile;
        placed.kernels.emplace_back(region, RegionKernel(region,
                                                         place == Place::WholeGpu ? WholeLoop
                                                         : region.getRaises()     ? Step
                                                                                  : Row,
                                                         plan.rows));
        region->setLoc(tf::locationOf(region.getContext(), plan.loop));
        continue;
      }
    } catch (const runtime::Error& error) {
      if (error.code != runtime::Code::Unimplemented)
        throw;
      plan.text = error.message;
      plan.culprit = error.origin.op.empty() ? std::nullopt : std::optional(error.origin);
    }
    plan.region = nullptr;
    refusals[plan.number] = plan;
    place = place == Place::GpuRows ? Place::WholeGpu : Place::Cpu;
    isSettled = false;
  }
  return isSettled;
}

Placed placeLoops(func::FuncOp function, ParallelTarget target, Offloaded& offloaded) {
  function.walk([&](scf::WhileOp) { target.places.push_back(Place::GpuRows); });
  OwningOpRef<func::FuncOp> original = function.clone();
  std::map<size_t, LoopPlan> refusals;
  for (;; function.getBody().takeBody(OwningOpRef<func::FuncOp>(original->clone())->getBody())) {
    Placed placed;
    if (!tryPlaces(function, target, placed, refusals))
      continue;
    for (const LoopPlan& plan : placed.plans)
      offloaded.refusals.push_back(refusals.at(plan.number));
    *offloaded.fallsShort = !refusals.empty();
    return placed;
  }
}

std::vector<runtime::TensorType> typesOf(ValueRange values) {
  std::vector<runtime::TensorType> types;
  for (Value value : values)
    types.push_back({dtypeOf(value), shapeOf(value)});
  return types;
}

} // namespace

Offloaded offload(func::FuncOp function, const ParallelTarget& cpu, bool staysOnGpu, const Cache& cache) {
  function.getContext()->loadDialect<CudaDialect>();
  Offloaded offloaded{.arguments = typesOf(function.getArguments()),
                      .results = typesOf(function.front().getTerminator()->getOperands())};
  auto [plans, kernels] = placeLoops(function, cpu, offloaded);
  offloaded.plans = std::move(plans);
  restoreDrawsInFallbacks(function);
  bypassLists(function);
  for (auto& neighbour : takeInNeighbours(function, llvm::to_vector(llvm::make_first_range(kernels))))
    kernels.push_back(std::move(neighbour));
  DenseSet<Operation*> repeated;
  for (auto& [region, kernel] : kernels) {
    repeated.insert_range(kernel.views());
    offloaded.notes.emplace_back(tf::originOf(region->getLoc()), kernel.description());
    offloaded.kernels.push_back(kernel.launch(std::ssize(offloaded.kernels), cache));
  }
  function.walk([](spool::RoomOp room) { room.erase(); });
  markFallbacks(function);
  sinkIntoFallbacks(function, repeated);
  placeCopies(function, staysOnGpu, [&](OpOperand& use) {
    return isReadOnGpu(use, offloaded.kernels[cast<LaunchOp>(use.getOwner()).getKernel()]);
  });

  function.walk([&](ToHostOp copy) {
    if (!isInFallback(copy) && !isa<BlockArgument>(copy.getTensor()))
      offloaded.notes.emplace_back(tf::originOf(copy.getLoc()),
                                   amountOf(copy.getMoved()) + " are copied back to the CPU");
  });
  return offloaded;
}

} // namespace tensorspool::cuda
