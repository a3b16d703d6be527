#include "HandleUses.h"

#include "tensorspool/Dialect/TF/OpSyntax.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;

namespace tensorspool::decompose {
namespace {

class UserSearch {
public:
  explicit UserSearch(Value handle) : names_{handle} {}

  void search(Operation* root) {
    root->walk<WalkOrder::PreOrder>([&](Operation* op) {
      for (OpOperand& operand : op->getOpOperands())
        if (names_.contains(operand.get()))
          follow(op, operand.getOperandNumber());
    });
  }

  SmallVector<Operation*> users;

private:
  void follow(Operation* op, unsigned operand) {
    std::optional<tf::FunctionalOp> functional = tf::asFunctional(op);
    if (tf::forwardsOperands(op) || isa<tensor::CastOp>(op))
      names_.insert(op->getResult(operand));
    else if (functional && operand >= functional->firstArgument())
      followIntoCallees(op, *functional, operand - functional->firstArgument());
    else if (operand == 0)
      users.push_back(op);
  }

  void followIntoCallees(Operation* op, const tf::FunctionalOp& functional, unsigned argument) {
    for (auto [index, name] : llvm::enumerate(functional.callees)) {
      auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op->getParentOfType<ModuleOp>(), name);
      if (!callee || callee.isExternal() || depth_ >= kDeepestCall)
        continue;
      // A callee may be given several handles in turn, so its names for this one last only for the visit.
      auto [visit, isNew] = returned_.try_emplace(callee.getArgument(argument));
      if (isNew) {
        DenseSet<Value> outer = std::exchange(names_, {callee.getArgument(argument)});
        ++depth_;
        search(callee);
        --depth_;
        for (OpOperand& result : callee.front().back().getOpOperands())
          if (names_.contains(result.get()))
            returned_[callee.getArgument(argument)].push_back(result.getOperandNumber());
        names_ = std::move(outer);
      }
      for (unsigned result : returned_[callee.getArgument(argument)])
        if (functional.givesResults(index) && result < op->getNumResults())
          names_.insert(op->getResult(result));
    }
  }

  DenseSet<Value> names_;
  /// For each argument that was followed, the results of its function that hand it back.
  DenseMap<Value, SmallVector<unsigned>> returned_;
  size_t depth_ = 0;
};

} // namespace

SmallVector<Operation*> usersOf(Value handle, Operation* within) {
  UserSearch search(handle);
  search.search(within ? within : handle.getParentRegion()->getParentOp());
  return std::move(search.users);
}

} // namespace tensorspool::decompose
