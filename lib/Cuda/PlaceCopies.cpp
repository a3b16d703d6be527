// A tensor is copied as late as it can be, so that a branch which does not run copies nothing. But it is
// copied before any loop that does not change it, and once for all the ops that the copy then reaches.
#include "PlaceCopies.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

#include <mlir/IR/Dominance.h>
#include <mlir/IR/TypeUtilities.h>

namespace tensorspool::cuda {

using namespace mlir;

namespace {

class Placer {
public:
  /// From now on, the value may lie on the GPU.
  void hide(Value value) {
    types_[value] = value.getType();
    value.setType(UnrankedTensorType::get(getElementTypeOrSelf(value)));
  }

  /// Ops must come in the order in which they run.
  void visit(Operation* op, function_ref<bool(OpOperand&)> wantsOnDevice) {
    if (auto cut = dyn_cast<spool::CutOp>(op);
        cut && types_.contains(op->getOperand(0)) && !op->getParentOfType<spool::ParallelOp>())
      op = firstRowsInPlaceOf(cut);
    for (OpOperand& use : op->getOpOperands()) {
      bool isHidden = types_.contains(use.get());
      if (isa<LaunchOp>(op) && wantsOnDevice(use))
        use.set(copyFor<ToDeviceOp>(use, UnrankedTensorType::get(getElementTypeOrSelf(use.get()))));
      else if (isHidden && (onlyReshapes(op) || isa<FirstRowsOp>(op)) && use.getOperandNumber() == 0)
        hide(op->getResult(0));
      else if (isHidden && !isa<scf::IfOp>(isa<scf::YieldOp>(op) ? op->getParentOp() : op) &&
               !is(op, Op::Shape, Op::Size, Op::Rank))
        use.set(copyFor<ToHostOp>(use, types_.at(use.get())));
    }
    if (auto launch = dyn_cast<LaunchOp>(op))
      for (Value filled : launch.getFilled())
        hide(filled);
    if (auto branch = dyn_cast<scf::IfOp>(op))
      joinBranches(branch);
  }

private:
  /// Outside a region, a cut only takes the spare room off an array.
  static Operation* firstRowsInPlaceOf(spool::CutOp cut) {
    OpBuilder builder(cut);
    auto rows =
        FirstRowsOp::create(builder, cut.getLoc(), cut.getType(), cut->getOperand(0), cut->getOperand(2));
    rows->setAttr(kSiteName, builder.getStringAttr("_FirstRows"));
    cut->replaceAllUsesWith(rows);
    cut.erase();
    return rows;
  }

  void joinBranches(scf::IfOp branch) {
    for (OpResult result : branch.getResults()) {
      if (llvm::none_of(carriedInto(branch, result.getResultNumber()),
                        [&](Value each) { return types_.contains(each); }))
        continue;
      hide(result);
      for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()}) {
        OpBuilder builder(yield);
        OpOperand& use = yield->getOpOperand(result.getResultNumber());
        use.set(spool::castTo(builder, use.get(), result.getType()));
      }
    }
  }

  template <class Copy>
  Value copyFor(OpOperand& use, Type type) {
    Value value = use.get();
    Operation* place = use.getOwner();
    for (Operation* around = place; around->getBlock() != value.getParentBlock();) {
      around = around->getParentOp();
      if (isa<scf::IfOp, scf::IndexSwitchOp>(around))
        break;
      place = around;
    }
    // No region of threads may call the driver.
    for (Operation* around = place; around->getBlock() != value.getParentBlock();
         around = around->getParentOp())
      if (!isa<scf::SCFDialect>(around->getParentOp()->getDialect()))
        place = around->getParentOp();
    for (Operation* user : value.getUsers())
      if (isa<Copy>(user) && dominance_.properlyDominates(user, place))
        return user->getResult(0);
    OpBuilder builder(place);
    auto copy =
        Copy::create(builder, isa<func::ReturnOp>(use.getOwner()) ? value.getLoc() : use.getOwner()->getLoc(),
                     type, value);
    copy->setAttr(kSiteName, builder.getStringAttr(std::is_same_v<Copy, ToHostOp> ? "_ToHost" : "_ToDevice"));
    return copy;
  }

  /// What the type was, of each value that may lie on the GPU.
  DenseMap<Value, Type> types_;
  DominanceInfo dominance_;
};

} // namespace

bool onlyReshapes(Operation* op) {
  return is(op, Op::Reshape, Op::ExpandDims, Op::Squeeze) || isa<spool::CastOp>(op);
}

void placeCopies(func::FuncOp function, bool staysOnDevice, function_ref<bool(OpOperand&)> wantsOnDevice) {
  Placer placer;
  for (Value argument : function.getArguments())
    if (staysOnDevice && !holdsObjects(dtypeOf(argument)))
      placer.hide(argument);
  for (Operation* op :
       opsWhere(function, [&](Operation* each) { return !staysOnDevice || !isa<func::ReturnOp>(each); }))
    placer.visit(op, wantsOnDevice);
  function.setType(FunctionType::get(function.getContext(), function.front().getArgumentTypes(),
                                     function.front().getTerminator()->getOperandTypes()));
}

} // namespace tensorspool::cuda
