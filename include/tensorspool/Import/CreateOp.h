// Ops of the tf dialect that stand for no node of the graph.
#pragma once

#include "tensorspool/Dialect/TF/RuntimeValues.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <mlir/IR/Builders.h>

namespace tensorspool::importer {

inline mlir::Operation* createOp(mlir::OpBuilder& builder, mlir::Location location, llvm::StringRef op,
                                 mlir::ValueRange operands, mlir::TypeRange types,
                                 llvm::ArrayRef<mlir::NamedAttribute> attributes) {
  return builder.create(location,
                        builder.getStringAttr(op.starts_with('_') ? liftedName(op) : "tf." + op.str()),
                        operands, types, attributes);
}

inline mlir::Value createConstant(mlir::OpBuilder& builder, mlir::Location location,
                                  mlir::DenseElementsAttr value) {
  auto dtype = mlir::TypeAttr::get(value.getElementType());
  return createOp(builder, location, "Const", {}, value.getType(), {{"dtype", dtype}, {"value", value}})
      ->getResult(0);
}

/// An int32 scalar.
inline mlir::Value createConstant(mlir::OpBuilder& builder, mlir::Location location, int32_t value) {
  auto type = mlir::RankedTensorType::get({}, builder.getI32Type());
  return createConstant(builder, location, mlir::DenseElementsAttr::get(type, value));
}

/// An attribute that lists the dtypes of these tensors, such as `Tin`.
inline mlir::ArrayAttr dtypeList(mlir::Builder& builder, mlir::TypeRange types) {
  return builder.getTypeArrayAttr(llvm::map_to_vector(
      types, [&](mlir::Type type) { return tf::elementType(builder.getContext(), tf::dtypeOf(type)); }));
}

} // namespace tensorspool::importer
