#pragma once

#include <mlir/IR/Block.h>
#include <mlir/IR/Operation.h>

namespace tensorspool {

/// For the values that a block owns, the op of that block after which nobody needs them. That op may take the
/// value over, and so update it in place. A use inside a region counts as a use by the op that has the
/// region.
class LastUses {
public:
  /// A block owns its arguments, the results of its ops, and the values `handed` to it from outside.
  explicit LastUses(mlir::Block& block, llvm::ArrayRef<mlir::Value> handed = {});

  /// Includes the op's own results that are never used. Null gives what the block does not need at all.
  llvm::ArrayRef<mlir::Value> endingAt(mlir::Operation* op) const;

private:
  llvm::DenseMap<mlir::Operation*, llvm::SmallVector<mlir::Value, 2>> ending_;
};

} // namespace tensorspool
