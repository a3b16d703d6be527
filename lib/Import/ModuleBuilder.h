#pragma once

#include "Graph.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::importer {

/// Writes graphs into a module, along with the library functions that they name.
class ModuleBuilder {
public:
  ModuleBuilder(mlir::ModuleOp module, Library& library) : module_(module), library_(library) {}

  mlir::func::FuncOp addGraph(Graph graph, llvm::StringRef name);

  /// A private function with an empty block. Its name starts with `stem`, and no other function has it.
  mlir::func::FuncOp startFunction(llvm::StringRef stem, mlir::Location location);
  /// Adds the return, and gives the function the types of its block's arguments and of the results.
  static void finishFunction(mlir::func::FuncOp function, mlir::ValueRange results);

  /// The node's results.
  mlir::ValueRange addNode(mlir::OpBuilder& builder, const Graph& graph, const Node& node,
                           mlir::ValueRange operands);

private:
  struct Callee {
    mlir::func::FuncOp function; ///< Null while it is being imported.
    int height = 0;              ///< Of the calls below it.
  };

  mlir::Attribute importCallees(mlir::Attribute attribute);
  mlir::func::FuncOp importFunction(llvm::StringRef name);
  void checkCallees(mlir::Operation* op);

  mlir::ModuleOp module_;
  Library& library_;
  llvm::StringMap<Callee> callees_;
  llvm::StringMap<mlir::func::FuncOp> symbols_;
  size_t suffix_ = 0;
  int depth_ = 0, deepest_ = 0;
};

/// Fills the function with the graph's nodes, in an order that its edges allow. The loops and branches of
/// TensorFlow 1 become While and If.
void schedule(ModuleBuilder& module, const Graph& graph, mlir::func::FuncOp function);

} // namespace tensorspool::importer
