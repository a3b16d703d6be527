#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/TF/OpSyntax.h"
#include "tensorspool/Xla/ExportGraph.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace tensorspool::xla {
namespace {

/// The tensor that a `spool.truth` or `spool.branch` was made of, whose op then goes. Any other value itself.
Value takeSelector(OpOperand& use) {
  Value value = use.get();
  if (isa<TensorType>(value.getType()))
    return value;
  Operation* op = value.getDefiningOp();
  use.set(op->getOperand(0));
  if (op->use_empty())
    op->erase();
  return use.get();
}

class Outliner {
public:
  Outliner(ModuleOp module, StringRef prefix) : symbols_(module), prefix_(prefix) {}

  void outline(Operation* op) {
    bool isLoop = isa<scf::WhileOp>(op) || is(op, Op::WhileRegion);
    SmallVector<Value> operands(op->getOperands());
    if (!isLoop)
      operands[0] = takeSelector(op->getOpOperand(0));
    else
      takeSelector(op->getRegion(0).front().back().getOpOperand(0));
    llvm::SetVector<Value> used;
    getUsedValuesDefinedAbove(op->getRegions(), used);
    // XLA needs to see some constants, so each function has its own.
    auto captures = llvm::filter_to_vector(used, [](Value value) { return !constantOf(value); });
    llvm::append_range(operands, captures);

    SmallVector<FlatSymbolRefAttr> callees;
    for (Region& region : op->getRegions()) {
      Operation* terminator = &region.front().back();
      if (isLoop && region.getRegionNumber() == 0)
        terminator->setOperands(terminator->getOperand(0));
      else if (isLoop)
        terminator->insertOperands(terminator->getNumOperands(), captures);
      callees.push_back(functionOf(region, captures));
    }
    // The default is the first region, and TensorFlow's last branch.
    if (isa<scf::IndexSwitchOp>(op))
      std::rotate(callees.begin(), callees.begin() + 1, callees.end());

    SmallVector<Type> types(op->getResultTypes());
    if (isLoop)
      llvm::append_range(types, ValueRange(captures).getTypes());
    OpBuilder builder(op);
    Op kind = isLoop ? Op::While : isa<scf::IfOp>(op) || is(op, Op::IfRegion) ? Op::If : Op::Case;
    Operation* functional = builder.create(
        op->getLoc(),
        builder.getStringAttr((is(op, Trait::HasRegions) ? "tf." : "tf.Stateless") + traitsOf(kind).name),
        operands, types);
    tf::setCallees(functional, callees);
    op->replaceAllUsesWith(functional->getResults().take_front(op->getNumResults()));
    op->erase();
  }

private:
  FlatSymbolRefAttr functionOf(Region& region, ArrayRef<Value> captures) {
    Block& block = region.front();
    for (Value capture : captures)
      replaceAllUsesInRegionWith(capture, block.addArgument(capture.getType(), capture.getLoc()), region);
    llvm::SetVector<Value> constants;
    getUsedValuesDefinedAbove(region, constants);
    auto builder = OpBuilder::atBlockBegin(&block);
    for (Value constant : constants)
      replaceAllUsesInRegionWith(constant, builder.clone(*constant.getDefiningOp())->getResult(0), region);

    Operation* terminator = &block.back();
    builder.setInsertionPointToEnd(&block);
    auto exit = func::ReturnOp::create(builder, terminator->getLoc(), terminator->getOperands());
    terminator->erase();
    auto function =
        func::FuncOp::create(region.getLoc(), (prefix_ + "_" + Twine(count_++)).str(),
                             builder.getFunctionType(block.getArgumentTypes(), exit.getOperandTypes()));
    function.setPrivate();
    function.getBody().takeBody(region);
    return FlatSymbolRefAttr::get(symbols_.insert(function));
  }

  SymbolTable symbols_;
  StringRef prefix_;
  int count_ = 0;
};

} // namespace

void outlineRegions(ModuleOp module, StringRef prefix) {
  Outliner outliner(module, prefix);
  for (Operation* op : opsWhere(module, [](Operation* op) {
         return isa<scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op) || is(op, Trait::HasRegions);
       }))
    outliner.outline(op);
}

} // namespace tensorspool::xla
