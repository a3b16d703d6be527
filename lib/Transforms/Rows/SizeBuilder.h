#pragma once

#include "TfBuilder.h"
#include "tensorspool/Dialect/Spool/ParallelOps.h"

namespace tensorspool {

/// Arithmetic on sizes, which are int64 scalars, and on truth values. No pass follows to infer types or to
/// fold constants, so this does both.
class SizeBuilder : public TfBuilder {
public:
  explicit SizeBuilder(mlir::Operation* before) : TfBuilder(before), location(before->getLoc()) {}

  mlir::Value exact(Op op, runtime::DType dtype, const runtime::Shape& shape, mlir::ValueRange operands,
                    llvm::ArrayRef<mlir::NamedAttribute> attributes = {}, int typed = 0);
  mlir::RankedTensorType typeOf(runtime::DType dtype, const runtime::Shape& shape);
  using TfBuilder::typeOf;

  mlir::Value size(int64_t value) { return integer(value, runtime::DType::Int64); }
  mlir::Value truth(bool value);
  static std::optional<int64_t> known(mlir::Value scalar);
  mlir::Value as(runtime::DType dtype, mlir::Value value);
  mlir::Value asSize(mlir::Value scalar) { return as(runtime::DType::Int64, scalar); }

  /// Of two scalars of one dtype, as the result is too.
  mlir::Value binary(Op op, mlir::Value a, mlir::Value b) { return exact(op, dtypeOf(a), {}, {a, b}); }
  mlir::Value add(mlir::Value a, mlir::Value b) { return known(a) == 0 ? b : binary(Op::AddV2, a, b); }
  mlir::Value times(mlir::Value a, int64_t b) { return b == 1 ? a : binary(Op::Mul, a, size(b)); }
  mlir::Value times(mlir::Value a, mlir::Value b) {
    return known(a) == 0 || known(b) == 1 ? a : binary(Op::Mul, a, b);
  }
  mlir::Value divideUp(mlir::Value a, int64_t b);
  /// How many strides lead from `first` to `last` or past it. Not positive if they lead away.
  mlir::Value stepsBetween(mlir::Value first, mlir::Value last, int64_t stride) {
    return divideUp(stride > 0 ? binary(Op::Sub, last, first) : binary(Op::Sub, first, last),
                    std::abs(stride));
  }
  mlir::Value compare(Op op, mlir::Value a, mlir::Value b);
  mlir::Value both(mlir::Value a, mlir::Value b) { return logic(Op::LogicalAnd, a, b); }
  mlir::Value either(mlir::Value a, mlir::Value b) { return logic(Op::LogicalOr, a, b); }

  /// `vector[position]`, in the vector's dtype.
  mlir::Value entry(mlir::Value vector, int64_t position);
  mlir::Value vector(llvm::ArrayRef<mlir::Value> entries, runtime::DType dtype = runtime::DType::Int64);
  mlir::Value dim(mlir::Value tensor, int axis);
  /// -1 for each size that is not a constant.
  static runtime::Shape knownShape(llvm::ArrayRef<mlir::Value> dims);

  mlir::Value reduced(Op reduction, mlir::Value input, int leadingAxes);
  /// A generator's 128-bit counter, some blocks later.
  mlir::Value skipped(mlir::Value counter, mlir::Value blocks);

  mlir::Value buffer(runtime::DType dtype, llvm::ArrayRef<mlir::Value> dims);
  mlir::Value cut(mlir::Value whole, int axis, mlir::Value first, mlir::Value count);

  mlir::Location location;

private:
  mlir::Value logic(Op op, mlir::Value a, mlir::Value b);
};

} // namespace tensorspool
