// A buffer holds the elements of an array, list or stack as the rows of one tensor:
//
//   capacity 4, elements of tensor<3xf32>  ->  tensor<4x3xf32>
//
// A position in it is a tensor<1xi32>. Nothing here checks one: that is the caller's choice.
#pragma once

#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>

namespace tensorspool::decompose {

/// The elements of an integer constant.
std::optional<llvm::SmallVector<int64_t>> constantIntegers(mlir::Value value);
std::optional<int64_t> constantInteger(mlir::Value value);

inline mlir::TensorType typeOf(mlir::Value value) { return mlir::cast<mlir::TensorType>(value.getType()); }
/// A buffer's type with this many rows.
mlir::RankedTensorType withRows(mlir::TensorType buffer, int64_t rows);
mlir::RankedTensorType elementOf(mlir::TensorType buffer);
mlir::RankedTensorType bufferOf(mlir::TensorType element, int64_t capacity);

/// Builds ops of the tf dialect before an op, at its location.
class BufferBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;
  explicit BufferBuilder(mlir::Operation* before) : ImplicitLocOpBuilder(before->getLoc(), before) {}

  mlir::Operation* op(llvm::StringRef name, mlir::TypeRange results, mlir::ValueRange operands,
                      llvm::ArrayRef<mlir::NamedAttribute> attributes = {});
  Value value(llvm::StringRef name, mlir::Type result, mlir::ValueRange operands,
              llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    return op(name, result, operands, attributes)->getResult(0);
  }

  Value constant(mlir::DenseElementsAttr elements);
  /// A splat of this type, which may be of integers or of floats.
  Value splat(mlir::RankedTensorType type, int64_t number);
  Value scalar(int64_t number);
  Value vector(llvm::ArrayRef<int64_t> numbers, unsigned bits = 32);
  Value zeros(mlir::RankedTensorType type);
  Value reshape(Value tensor, llvm::ArrayRef<int64_t> shape);
  Value slice(Value tensor, Value start, llvm::ArrayRef<int64_t> shape);
  /// For booleans, the disjunction.
  Value add(Value left, Value right);

  Value position(Value scalarIndex) { return reshape(scalarIndex, {1}); }
  /// `count` rows from the position on.
  Value rows(Value buffer, Value position, int64_t count = 1);
  Value setRows(Value buffer, Value position, Value rows);
  Value element(Value buffer, Value position);
  Value setElement(Value buffer, Value position, Value element);
  Value addToElement(Value buffer, Value position, Value element);
  Value gather(Value buffer, Value indices);
  /// Which row a repeated index gets is not defined.
  Value scatter(Value buffer, Value indices, Value rows);
  /// Repeated indices add up.
  Value scatterAdd(Value buffer, Value indices, Value rows);

  Value localVariable(mlir::TensorType type);
  Value read(Value variable);
  void assign(Value variable, Value tensor);

private:
  Value startOf(Value buffer, Value position);
  Value asRow(Value buffer, Value element);
  Value asColumn(Value indices);
};

} // namespace tensorspool::decompose
