#pragma once

#include "tensorspool/Analysis/Ops.h"

namespace tensorspool {

/// Makes TensorFlow ops in front of another. Their shapes are left for inferShapes() to find.
class TfBuilder : public mlir::OpBuilder {
public:
  explicit TfBuilder(mlir::Operation* before) : OpBuilder(before), location_(before->getLoc()) {}

  mlir::NamedAttribute typeOf(llvm::StringRef name, runtime::DType dtype) {
    return {name, mlir::TypeAttr::get(tf::elementType(getContext(), dtype))};
  }
  mlir::Type anyShape(runtime::DType dtype) {
    return mlir::UnrankedTensorType::get(tf::elementType(getContext(), dtype));
  }

  /// An op with one result. Its `T` is the type of the operand at `typed`.
  mlir::Value make(Op op, runtime::DType dtype, mlir::ValueRange operands,
                   llvm::ArrayRef<mlir::NamedAttribute> attributes = {}, int typed = 0) {
    mlir::NamedAttrList all(attributes);
    if (!all.get("T"))
      all.append(typeOf("T", dtypeOf(operands[typed])));
    return createTf(*this, location_, op, anyShape(dtype), operands, all)->getResult(0);
  }

  /// An op to replace `old`, with its result types.
  mlir::Operation* inPlaceOf(mlir::Operation* old, Op op, mlir::ValueRange operands,
                             llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    return createTf(*this, location_, op, old->getResultTypes(), operands, attributes);
  }

  mlir::Value integer(int64_t value, runtime::DType dtype = runtime::DType::Int32) {
    return createConstant(*this, location_, runtime::Tensor::ofIntegers(dtype, {}, Integers{value}));
  }
  mlir::Value integers(const Integers& values, runtime::DType dtype = runtime::DType::Int32) {
    return createConstant(*this, location_, runtime::Tensor::ofIntegers(dtype, {std::ssize(values)}, values));
  }
  mlir::Value equal(mlir::Value a, mlir::Value b) {
    return make(Op::Equal, runtime::DType::Bool, {a, b}, {{"incompatible_shape_error", getBoolAttr(true)}});
  }
  mlir::Value select(mlir::Value condition, mlir::Value yes, mlir::Value no) {
    return make(Op::SelectV2, dtypeOf(yes), {condition, yes, no}, {}, 1);
  }
  mlir::Value shape(mlir::Value value, runtime::DType dtype = runtime::DType::Int32) {
    return make(Op::Shape, dtype, value, typeOf("out_type", dtype));
  }
  /// `vector[index]`, for an index that is not negative.
  mlir::Value at(mlir::Value vector, mlir::Value index) {
    return make(Op::GatherV2, dtypeOf(vector), {vector, index, integer(0)},
                {{"batch_dims", getI64IntegerAttr(0)},
                 typeOf("Tparams", dtypeOf(vector)),
                 typeOf("Tindices", dtypeOf(index))});
  }
  mlir::Value pack(mlir::ValueRange scalars) {
    return make(Op::Pack, dtypeOf(scalars[0]), scalars, {{"axis", getI64IntegerAttr(0)}});
  }
  mlir::Value stack(mlir::Value list, mlir::Value elementShape, runtime::DType dtype) {
    return make(Op::TensorListStack, dtype, {list, elementShape},
                {typeOf("element_dtype", dtype), {"num_elements", getI64IntegerAttr(-1)}});
  }

private:
  mlir::Location location_;
};

} // namespace tensorspool
