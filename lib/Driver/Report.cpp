#include "Report.h"

#include "tensorspool/Analysis/Arrays.h"
#include "tensorspool/Analysis/Demands.h"
#include "tensorspool/Analysis/Sharing.h"
#include "tensorspool/Analysis/Tapes.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"
#include "tensorspool/runtime/List.h"

namespace tensorspool {

using namespace mlir;

namespace {

/// Follows a handle through loops, branches and the ops that merely hold it.
ArgumentUse useOf(Value argument) {
  if (dtypeOf(argument) != runtime::DType::Resource)
    return ArgumentUse::Value;
  if (!tf::heldType(argument.getType()))
    return ArgumentUse::HostHandle;
  ArgumentUse use = ArgumentUse::ReadVariable;
  llvm::SetVector<Value> holders;
  holders.insert(argument);
  for (size_t next = 0; next < holders.size(); ++next)
    for (OpOperand& operand : holders[next].getUses()) {
      Operation* user = operand.getOwner();
      if (isa<func::ReturnOp>(user) ? dtypeOf(operand.get()) == runtime::DType::Resource : runsOnHost(user))
        return ArgumentUse::HostHandle;
      if (effectOf(user) == Effect::ChangesState)
        use = ArgumentUse::WrittenVariable;
      holders.insert_range(carriedTo(operand));
      for (OpResult result : user->getResults())
        if (holdsObjects(dtypeOf(result)) && dtypeOf(result) != runtime::DType::String &&
            user->getNumRegions() == 0)
          holders.insert(result);
    }
  return use;
}

std::vector<runtime::TensorType> elementTypes(Type type) {
  std::vector<runtime::TensorType> types;
  for (TensorType item; tf::dtypeOf(type) == runtime::DType::Variant && (item = tf::heldType(type));
       type = item)
    types.push_back({tf::dtypeOf(item), tf::shapeOf(item)});
  return types;
}

/// A loop variable comes from the op that gives it its next value.
Location sourceOf(Value value) {
  auto variable = dyn_cast<BlockArgument>(value);
  auto loop = variable ? dyn_cast<scf::WhileOp>(variable.getOwner()->getParentOp()) : nullptr;
  return loop ? loop.getYieldOp().getOperand(variable.getArgNumber()).getLoc() : value.getLoc();
}

void describeTapes(scf::WhileOp loop, DenseSet<Operation*>& pushes, CompileReport& report) {
  for (const LoopTape& tape : tapesOf(loop))
    pushes.insert_range(tape.pushes);
  TapeReport entry{tf::originOf(loop.getLoc())};
  llvm::SetVector<Value> kept;
  for (Operation& op : *loop.getAfterBody())
    if (pushes.contains(&op))
      kept.insert_range(keptValues(&op));
  for (Value value : kept) {
    // An inner loop has an entry of its own, and what does not change is kept once.
    bool isInnerTape = dtypeOf(value) == runtime::DType::Variant && value.getDefiningOp<scf::WhileOp>();
    Operation* op = value.getDefiningOp();
    if (!isInnerTape && !loop.isDefinedOutsideOfLoop(value))
      entry.values.emplace_back(tf::originOf(sourceOf(value)), op && op->hasAttr(kHollow)
                                                                   ? sizeof(runtime::List)
                                                                   : staticBytes(value).value_or(-1));
  }
  if (needsCheckpoints(loop))
    loop.walk([&](Operation* op) {
      if (isUnrepeatable(op) && !op->use_empty())
        entry.unrepeated.push_back(tf::siteOf(op).origin);
    });
  if (!entry.values.empty() || !entry.unrepeated.empty())
    report.tapes.push_back(std::move(entry));
}

} // namespace

void describe(ArrayRef<LoopPlan> plans, CompileReport& report) {
  for (const LoopPlan& plan : plans)
    if (plan.region && plan.region->hasAttr(spool::kDeclined))
      report.loops.push_back({plan.loop, !plan.textWithoutLanes.empty(),
                              plan.textWithoutLanes.empty() ? "one of its ops has no code for SIMD lanes"
                                                            : plan.textWithoutLanes});
    else
      report.loops.push_back({plan.loop, plan.region != nullptr, plan.text, plan.culprit});
}

void describe(const cuda::Offloaded& offloaded, CompileReport& report) {
  for (const auto& [origin, text] : offloaded.notes)
    report.onGpu.push_back({origin, true, text});
  for (const LoopPlan& plan : offloaded.refusals)
    report.onGpu.push_back({plan.loop, false, plan.text, plan.culprit});
  auto isOpen = [](const runtime::TensorType& type) {
    return !holdsObjects(type.dtype) && !type.shape.isFull();
  };
  report.fallsShortWithoutShapes = llvm::any_of(offloaded.arguments, isOpen) ? offloaded.fallsShort : nullptr;
}

void describe(func::FuncOp function, CompileReport& report) {
  for (Value argument : function.getArguments())
    report.arguments.push_back(useOf(argument));
  for (Value result : function.front().getTerminator()->getOperands())
    report.resultElements.push_back(elementTypes(result.getType()));
  for (Operation* op : opsWhere(function, runsOnHost))
    report.hostOps.push_back(tf::siteOf(op).origin);
  report.mayWait = anyOp(function, mayWait);
  DenseSet<Operation*> pushes; // An outer loop's tape may run through inner ones.
  function.walk<WalkOrder::PreOrder>([&](scf::WhileOp loop) { describeTapes(loop, pushes, report); });
  for (const ArrayUse& array : findArrays(function)) {
    ArrayReport& entry = report.arrays.emplace_back(
        tf::originOf(array.creator->getLoc()),
        runtime::TensorType{tf::dtypeOf(array.elements), tf::shapeOf(array.elements)}, array.storage.str(),
        array.length);
    for (auto [update, laterUse] : array.copies)
      entry.copies.emplace_back(tf::originOf(update->getLoc()), tf::originOf(laterUse->getLoc()));
  }
}

} // namespace tensorspool
