// MLIR's rewrite patterns, on the ops of a lifted function.
#pragma once

#include "Patterns.h"

#include <mlir/Transforms/GreedyPatternRewriteDriver.h>
#include <mlir/Transforms/WalkPatternRewriteDriver.h>

namespace tensorspool {

/// An `Op` has a name for each of its versions, so MLIR cannot pick a pattern for it by name.
template <Op... Roots>
struct PatternOn : mlir::RewritePattern {
  explicit PatternOn(mlir::MLIRContext* context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  virtual llvm::LogicalResult rewrite(mlir::Operation* op, mlir::PatternRewriter& rewriter) const = 0;
  llvm::LogicalResult matchAndRewrite(mlir::Operation* op, mlir::PatternRewriter& rewriter) const final {
    return is(op, Roots...) ? rewrite(op, rewriter) : llvm::failure();
  }
};

/// Makes ops in front of `before`, and tells the rewriter of them.
inline TfBuilder builderAt(mlir::Operation* before, mlir::PatternRewriter& rewriter) {
  TfBuilder builder(before);
  builder.setListener(rewriter.getListener());
  return builder;
}

/// Tries the patterns once on each op, in order and without casts. A pattern may erase only its root.
template <class... Patterns>
void rewriteOnce(mlir::func::FuncOp function) {
  WithoutCasts plain(function);
  mlir::RewritePatternSet patterns(function.getContext());
  patterns.add<Patterns...>(function.getContext());
  walkAndApplyPatterns(function, std::move(patterns));
}

/// Applies the patterns until none matches, last ops first and without casts. What becomes dead is left to
/// removeDeadCode(). Returns whether anything has changed.
template <class... Patterns>
bool rewriteGreedily(mlir::func::FuncOp function) {
  WithoutCasts plain(function);
  mlir::RewritePatternSet patterns(function.getContext());
  patterns.add<Patterns...>(function.getContext());
  auto config = mlir::GreedyRewriteConfig()
                    .setUseTopDownTraversal(false)
                    .setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Disabled)
                    .enableFolding(false)
                    .enableConstantCSE(false);
  bool changed = false;
  (void)applyPatternsGreedily(function, std::move(patterns), config, &changed);
  return changed;
}

} // namespace tensorspool
