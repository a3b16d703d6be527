// The terms of a gradient's sums, and which of them are zero but for a small part.
#pragma once

#include "TfBuilder.h"

namespace tensorspool {

/// A unit attribute on an op that takes an item out of a list or an optional, which is proven to be zeros.
inline constexpr llvm::StringLiteral kLoadsZeros = "spool.zeros";

/// A tensor or a list. With `indices` it is TensorFlow's IndexedSlices: row i of `value` is a term of row
/// `indices[i]` of the sum.
struct Term {
  mlir::Value value;
  mlir::Value indices;
};

enum class Sparsity {
  Dense,
  Sometimes, ///< In some branches, or steps.
  Always,
};

mlir::Value makeZeros(TfBuilder& builder, mlir::Value dims, mlir::Type type);

/// These need a function without casts.
Sparsity sparsityOf(Term term);
/// Whether the indices are 0, 1, ... for all rows, which is how TensorFlow gives a whole tensor as slices.
bool namesEveryRow(Term term);
bool isZeros(mlir::Value value);
/// The op that makes a value which is zero but for one part, if the sum can be updated in that part instead.
mlir::Operation* sparseUpdate(mlir::Value value);

/// The terms that this one is the sum of, if nothing else needs it. Empty otherwise.
llvm::SmallVector<Term> partsOf(Term term);
/// What each branch yields, if the term is the result of a branching op and nothing else needs it.
llvm::SmallVector<Term> branchesOf(Term term);
/// What each step adds, if the term is a loop's running sum and nothing else needs or reads it.
llvm::SmallVector<Term> incrementsOf(Term term);

} // namespace tensorspool
