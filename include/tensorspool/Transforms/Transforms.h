// The steps between the importer and the back ends. Those that take a function need it lifted.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

namespace tensorspool {

/// Inlines every call into `@main`, turns `While`, `If` and `Case` into `scf`, and drops identities. Throws
/// runtime::Error for recursion, and for a program that is nested too deep or too large.
void lift(mlir::ModuleOp module);

/// The `@main` of a module that was read from text. Throws runtime::Error unless it is in lifted form.
mlir::func::FuncOp liftedMain(mlir::ModuleOp module);

/// Gives each value the type that FactAnalysis proves, and replaces constants and branches that it decides.
void inferShapes(mlir::func::FuncOp function);

/// Merges equal ops, and takes out of loops and branches the values that they only pass on.
void simplify(mlir::func::FuncOp function);

/// Keeps only what the results and the effects need. A list that a loop fills and nobody reads goes whole.
void removeDeadCode(mlir::func::FuncOp function);

/// Rewrites what TensorFlow's gradients do to a whole array at each step into updates of one element.
void fuseUpdates(mlir::func::FuncOp function);

/// Makes the lists that a loop keeps for its gradient fewer and flatter.
void shortenTapes(mlir::func::FuncOp function);

/// Gives the sums in the gradients of broadcasts constant axes, where dimensions are unknown.
void fixBroadcastGradients(mlir::func::FuncOp function);

/// Makes a loop's products with 16-bit weights float32 ones, so that the conversion can leave the loop.
void widenWeights(mlir::func::FuncOp function);

/// Lays out the factors of small products as generated code reads them best.
void orientFactors(mlir::func::FuncOp function);

/// These make ops that only our own runtime has. See their files.
void unwrapRaggedRows(mlir::func::FuncOp function);
void joinUnevenItems(mlir::func::FuncOp function);
void multiplyRowsAhead(mlir::func::FuncOp function);

/// Marks the outermost loops whose steps can run in any order, and gives them tensors to fill.
void findIndependentSteps(mlir::func::FuncOp function);

/// Moves out of loops what is the same at each step and cannot fail.
void hoistInvariants(mlir::func::FuncOp function);

/// Moves reads of an old version ahead of the update that makes the next, so that the update is in place.
void readBeforeUpdating(mlir::func::FuncOp function);

} // namespace tensorspool
