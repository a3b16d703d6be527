#pragma once

#include "ModuleBuilder.h"

#include <deque>

namespace tensorspool::importer {

/// Builds While and If ops, nested in one function, as if their bodies could see any value. What crosses the
/// edge of a body is passed as an argument or a result once it is asked for.
class Nest {
public:
  struct Construct;
  /// The function that is the top level, a side of a branch, or a loop's condition or body.
  struct Scope {
    mlir::func::FuncOp function;
    Construct* owner = nullptr;
    int depth = 0;
    llvm::SmallVector<mlir::Value> results;

    mlir::OpBuilder builder() { return mlir::OpBuilder::atBlockEnd(&function.front()); }
  };
  struct Construct {
    Scope* parent;
    mlir::Operation* anchor; ///< Stands where the op will.
    mlir::Value predicate;   ///< Null for a loop.
    Scope scopes[2];         ///< Else and then, or condition and body.
    llvm::SmallVector<mlir::Value> operands, results;
    llvm::DenseMap<mlir::Value, unsigned> captured;
  };

  Nest(ModuleBuilder& module, mlir::func::FuncOp function);
  Scope& top() { return top_; }

  Construct& addBranch(Scope& scope, mlir::Value predicate, mlir::Location location);
  /// The caller adds the predicate to the condition's results, and the next values to the body's.
  Construct& addLoop(Scope& scope, mlir::ValueRange firstValues, mlir::TypeRange types,
                     mlir::Location location);

  /// The value as `scope` sees it. One from a branch that was not taken is arbitrary.
  mlir::Value reach(mlir::Value value, Scope& scope);
  /// A result of the branch.
  mlir::Value join(Construct& branch, mlir::Value ifFalse, mlir::Value ifTrue, mlir::Type type);

  void finish(mlir::ValueRange results);

private:
  Construct& addConstruct(Scope& scope, llvm::ArrayRef<llvm::StringRef> names, mlir::Location location);
  mlir::Value addResult(Construct& construct, mlir::Type type);
  void replaceAnchor(Construct& construct);

  ModuleBuilder& module_;
  Scope top_;
  std::deque<Construct> constructs_;
  llvm::DenseMap<mlir::Block*, Scope*> scopes_;
  llvm::DenseMap<mlir::Value, mlir::Value> exported_;
  llvm::DenseMap<std::pair<mlir::Value, Scope*>, mlir::Value> copiedConstants_;
};

} // namespace tensorspool::importer
