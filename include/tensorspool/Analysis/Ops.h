// What can be told about an op from its traits, its attributes and its operands.
#pragma once

#include "tensorspool/Dialect/TF/RuntimeValues.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/SymbolTable.h>

namespace tensorspool {

using Integers = llvm::SmallVector<int64_t, 4>;

/// Unit attributes of a list op that stands for one on an array of TensorFlow 1. See Spool/ListOps.td.
inline constexpr llvm::StringLiteral kArrayRules = "spool.array", kIdenticalShapes = "spool.identical";

/// The op that computes the value, if it is that one.
mlir::Operation* producer(mlir::Value value, Op op);
mlir::Value uncast(mlir::Value value);
/// The values that a use is on the other side of the edge of a loop or a branch. Empty for any other use.
llvm::SmallVector<mlir::Value, 3> carriedTo(mlir::OpOperand& use);
/// The values that become a result of a loop or a branch. Empty for any other op.
llvm::SmallVector<mlir::Value, 2> carriedInto(mlir::Operation* op, unsigned result);

/// Of the ops in a region, or of an op and those in it.
template <class Root>
bool anyOp(Root& root, llvm::function_ref<bool(mlir::Operation*)> holds) {
  auto visit = [&](mlir::Operation* op) { return mlir::WalkResult(llvm::failure(holds(op))); };
  return root.walk(visit).wasInterrupted();
}
/// Among an op and those in it, inner ones first.
llvm::SmallVector<mlir::Operation*> opsWhere(mlir::Operation* root,
                                             llvm::function_ref<bool(mlir::Operation*)> holds);
template <class... Wanted>
llvm::SmallVector<mlir::Operation*> opsIn(mlir::Operation* root, Wanted... wanted) {
  return opsWhere(root, [&](mlir::Operation* op) { return is(op, wanted...); });
}
/// The function, those that its ops name, and so on.
llvm::SetVector<mlir::Operation*> functionsReachedFrom(mlir::Operation* function, mlir::SymbolTable& symbols);

mlir::Operation* createTf(mlir::OpBuilder& builder, mlir::Location location, Op op, mlir::TypeRange results,
                          mlir::ValueRange operands, llvm::ArrayRef<mlir::NamedAttribute> attributes = {});
mlir::Value createConstant(mlir::OpBuilder& builder, mlir::Location location, const runtime::Tensor& value);

bool boolAttribute(mlir::Operation* op, llvm::StringRef name, bool otherwise = false);
int64_t intAttribute(mlir::Operation* op, llvm::StringRef name, int64_t otherwise = 0);
llvm::StringRef stringAttribute(mlir::Operation* op, llvm::StringRef name);
Integers intsAttribute(mlir::Operation* op, llvm::StringRef name);
runtime::Shape shapeAttribute(mlir::Operation* op, llvm::StringRef name);

inline runtime::Shape shapeOf(mlir::Value value) {
  return tf::shapeOf(mlir::cast<mlir::TensorType>(value.getType()));
}
inline runtime::DType dtypeOf(mlir::Value value) { return tf::dtypeOf(value.getType()); }
inline bool isHandle(mlir::Value value) { return dtypeOf(value) == runtime::DType::Resource; }
/// What an op that makes a collection declares of its items.
runtime::DType itemDType(mlir::Operation* maker);
/// What an op reads from the slots of an array or a stack, or writes to them. Null for other ops.
mlir::Value accessedValue(mlir::Operation* op);
/// What the type of a list says of its elements; null where it says nothing.
mlir::TensorType elementsOf(mlir::Value list);
/// Null unless the value is a constant.
mlir::DenseElementsAttr constantOf(mlir::Value value);
std::optional<Integers> constantIntegers(mlir::Value value);
/// Counted from 0. Nothing if it is out of range.
std::optional<int> normalAxis(int64_t axis, int rank);
/// The product, or -1 where it is unknown or too large.
int64_t elementCount(const runtime::Shape& shape);

/// Null unless the runtime has a kernel that covers this op.
const runtime::Kernel* kernelFor(mlir::Operation* op);
/// Whether the op is left to TensorFlow.
bool runsOnHost(mlir::Operation* op);

/// The results of a stateless op on these operands, computed at compile time. Nothing if the op has an effect
/// or no kernel, or if it fails, which `failed` is told.
std::optional<std::vector<runtime::Tensor>>
runKernel(mlir::Operation* op, llvm::MutableArrayRef<runtime::Tensor> operands,
          llvm::function_ref<void(const runtime::Error&)> failed = {});

enum class Effect {
  None,         ///< The results depend on the operands alone. The op may still fail.
  ReadsState,   ///< Keeps its place among ops that change state, but need not run if its results are unused.
  ChangesState, ///< Always runs.
};
/// Of the op itself, whatever its regions hold.
Effect effectOf(mlir::Operation* op);
/// Whether the op reads of a variable what no random op changes: its shape, or floats.
bool isBlindToDraws(mlir::Operation* op);

} // namespace tensorspool
