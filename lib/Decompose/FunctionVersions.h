#pragma once

#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::decompose {

/// Callees are rewritten as clones, so that each caller starts from the original. In the end, an original
/// that nothing needs gives its name and place to its first clone.
class FunctionVersions {
public:
  FunctionVersions(mlir::ModuleOp module, llvm::StringRef suffix)
      : module_(module), symbols_(module), suffix_(suffix) {}

  /// `@main`, or else the functions that nothing refers to.
  llvm::SmallVector<mlir::func::FuncOp> roots();
  mlir::func::FuncOp lookup(mlir::FlatSymbolRefAttr name) const {
    return symbols_.lookup<mlir::func::FuncOp>(name.getAttr());
  }
  mlir::func::FuncOp clone(mlir::func::FuncOp original);
  /// Says that a clone can stand in for the original wherever that is used.
  void setEquivalent(mlir::func::FuncOp original, mlir::func::FuncOp clone) {
    of_[original].equivalent = clone;
  }
  /// Says that the original is the target of a call, and not just a part of a loop or a branch.
  void setCalled(mlir::func::FuncOp original) { of_[original].called = true; }

  void finish(bool hideCallees);

private:
  struct Versions {
    mlir::func::FuncOp first, equivalent;
    bool called = false;
  };

  mlir::ModuleOp module_;
  mlir::SymbolTable symbols_;
  llvm::StringRef suffix_;
  llvm::MapVector<mlir::Operation*, Versions> of_;
};

} // namespace tensorspool::decompose
