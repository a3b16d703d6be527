// The syntax of the control-flow and collection ops: what they take, give and call.
#pragma once

#include "tensorspool/Dialect/TF/Traits.h"

#include <mlir/IR/BuiltinOps.h>
#include <optional>

namespace tensorspool::tf {

/// Whether result i of the op is its operand i.
bool forwardsOperands(mlir::Operation* op);

/// An op that runs functions of the module on its operands.
struct FunctionalOp {
  enum class Kind { Call, Branch, Loop };
  Kind kind;
  /// A loop's are its condition and its body. One that the op lacks is null.
  llvm::SmallVector<mlir::FlatSymbolRefAttr> callees;

  /// A branch's first operand picks the callee, and is not passed to it.
  unsigned firstArgument() const { return kind == Kind::Branch; }
  /// Whether what this callee returns is a result of the op.
  bool givesResults(size_t callee) const { return kind != Kind::Loop || callee == 1; }
};
std::optional<FunctionalOp> asFunctional(mlir::Operation* op);
void setCallees(mlir::Operation* op, llvm::ArrayRef<mlir::FlatSymbolRefAttr> callees);

/// Whether TensorFlow prints this attribute of the op as a property, in `<{...}>`.
bool isProperty(mlir::Operation* op, llvm::StringRef attribute);

/// Checks what passes take for granted: counts of operands, results and regions, callees, and that
/// definitions precede uses. Text needs this, because MLIR verifies nothing about the ops of an open dialect.
mlir::LogicalResult verifyOpSyntax(mlir::ModuleOp module);

} // namespace tensorspool::tf
