// How deep a program looks into a list or an optional. A gradient asks the forward pass's arrays for their
// length and element shape alone, but TensorFlow keeps each version of them whole.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

/// Bit 0 says that the items of a list or optional are read, bit 1 that the items of those are, and so on.
using Demand = int32_t;
inline constexpr Demand kWholeDemand = -1;

/// A dense array attribute on a function, with its callers' demand for each result. Without it all are whole.
inline constexpr llvm::StringLiteral kResultDemands = "spool.demands";

/// A unit attribute on a ZerosLike, which may then leave the slots of a list of numbers unset.
inline constexpr llvm::StringLiteral kHollow = "spool.hollow";

/// The operand that the op puts into a list or an optional, which is its first result. Null for other ops.
mlir::OpOperand* storedOperand(mlir::Operation* op);
/// The result that the op takes out of its first operand. Null for other ops.
mlir::Value loadedResult(mlir::Operation* op);

/// Of a lifted function.
class Demands {
public:
  explicit Demands(mlir::func::FuncOp function);
  Demand operator[](mlir::Value value) const { return demands_.lookup(value); }

private:
  Demand ofUse(mlir::OpOperand& use) const;

  llvm::DenseMap<mlir::Value, Demand> demands_;
};

} // namespace tensorspool
