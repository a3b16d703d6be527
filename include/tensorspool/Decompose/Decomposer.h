// Replaces each collection by several tensors, its parts, and carries them through control flow and calls.
// The first part takes the collection's place in every signature, and the others are appended:
//
//   "tf.While"(%list, %i)  ->  "tf.While"(%buffer, %i, %size)
//
// A subclass says what the parts are, and rewrites the ops on the collection.
#pragma once

#include "tensorspool/Decompose/BufferBuilder.h"
#include "tensorspool/Dialect/TF/OpSyntax.h"

#include <deque>
#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool::decompose {

class FunctionVersions;

struct Parts {
  llvm::SmallVector<mlir::Value, 2> values;
  /// What else the subclass knows about the collection. A callee gets a version for each.
  mlir::Attribute facts;
};

class Decomposer {
public:
  struct Rules {
    llvm::StringRef noun;        ///< "tensor list"
    llvm::StringRef cloneSuffix; ///< For the name of a callee's second version.
    /// Whether the parts are variables. Control flow can then only hand back a collection that it was given.
    bool isResource = false;
    /// Whether a callee that keeps its signature becomes private.
    bool hidesCallees = false;
  };

  Decomposer(mlir::ModuleOp module, Rules rules);
  virtual ~Decomposer();

  /// Rewrites `@main` and what it calls; without a `@main`, every function that nothing calls.
  mlir::LogicalResult run();

protected:
  /// Called in program order for each op that is not control flow. An op that is not retired stays, and gets
  /// the first part of any collection.
  virtual mlir::LogicalResult rewrite(mlir::Operation* op, BufferBuilder& builder) = 0;
  /// The parts that go into the callees of an op for one of its operands.
  virtual Parts passed(mlir::OpOperand& operand, Parts& parts) { return parts; }
  /// What holds of a value that comes from either of two places. Null if they cannot meet.
  virtual mlir::Attribute join(mlir::Attribute left, mlir::Attribute right) {
    return left == right ? left : nullptr;
  }
  /// Called before the regions of an op are rewritten.
  virtual void beforeRegions(mlir::Operation* op) {}

  /// Null for a value that is not a known collection. All names of a collection give the same pointer.
  Parts* partsOf(mlir::Value value) const { return parts_.lookup(value); }
  void define(mlir::Value collection, Parts parts);
  /// Gives the users of a plain tensor another. Those that insist on the old type get a cast.
  void replace(mlir::Value old, mlir::Value replacement);
  /// The op goes when the rewrite ends. By then each of its results must be defined or replaced.
  mlir::LogicalResult retire(mlir::Operation* op);
  /// Replaces a result by a tensor that must fit its type. The last result retires the op.
  mlir::LogicalResult giveTensor(mlir::Operation* op, mlir::Value tensor, unsigned result = 0);

private:
  /// An entry for each value of a signature: null for a plain tensor.
  using Signature = llvm::SmallVector<Parts*>;
  struct Callee {
    mlir::func::FuncOp function;
    Signature arguments, results;
  };

  mlir::LogicalResult rewriteRegion(mlir::Region& region);
  mlir::LogicalResult rewriteOp(mlir::Operation* op);
  mlir::LogicalResult rewriteFunction(Callee& callee, const Signature& inputs, bool appendsResults);
  mlir::FailureOr<const Callee*> calleeFor(mlir::Operation* op, const tf::FunctionalOp& functional,
                                           size_t index, const Signature& inputs);
  mlir::LogicalResult rewriteFunctional(mlir::Operation* op, const tf::FunctionalOp& functional);
  mlir::LogicalResult rewriteRegionLoop(mlir::Operation* op);
  mlir::LogicalResult rewriteRegionBranches(mlir::Operation* op);
  mlir::LogicalResult rejectResources(mlir::Operation* op);

  Parts* keep(Parts parts) { return &storage_.emplace_back(std::move(parts)); }
  Signature signatureOf(mlir::ValueRange values) const;
  Signature enter(mlir::Block& block, const Signature& inputs);
  void expandOperands(mlir::Operation* op, unsigned first, const Signature& signature, bool append = true);
  mlir::LogicalResult checkInvariant(mlir::Operation* loop, const Signature& before, const Signature& after);
  mlir::FailureOr<Signature> merge(mlir::Operation* op, llvm::ArrayRef<Signature> branches);
  mlir::Operation* expandResults(mlir::Operation* op, const Signature& signature, bool append = true);

  Rules rules_;
  std::unique_ptr<FunctionVersions> versions_;
  /// By the function and what it is given.
  llvm::DenseMap<mlir::Attribute, std::unique_ptr<Callee>> callees_;
  llvm::SmallVector<mlir::StringAttr> callStack_;
  std::deque<Parts> storage_;
  llvm::DenseMap<mlir::Value, Parts*> parts_;
  llvm::SmallVector<mlir::Operation*> retired_;
};

} // namespace tensorspool::decompose
