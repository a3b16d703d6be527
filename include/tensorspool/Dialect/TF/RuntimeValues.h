// Conversions between the IR's types, attributes and locations, and the runtime's.
#pragma once

#include "tensorspool/Dialect/TF/Traits.h"
#include "tensorspool/runtime/Program.h"

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Operation.h>

namespace tensorspool::tf {

/// Of a tensor type or an element type; Invalid for one that the runtime lacks.
runtime::DType dtypeOf(mlir::Type type);
bool sameDTypes(mlir::TypeRange a, mlir::TypeRange b);
/// Null for a dtype that the runtime lacks.
mlir::Type elementType(mlir::MLIRContext* context, runtime::DType dtype);

/// What the type of a list, an optional or a variable says of what that holds; null where it says nothing.
mlir::TensorType heldType(mlir::Type type);

/// Partial where the type is.
runtime::Shape shapeOf(mlir::TensorType type);
mlir::TensorType tensorType(const runtime::Shape& shape, mlir::Type element);

runtime::Tensor toTensor(mlir::DenseElementsAttr attribute);
/// Null for a tensor of variants or resources.
mlir::DenseElementsAttr toAttribute(mlir::MLIRContext* context, const runtime::Tensor& tensor);

/// The location of a node of the graph, or of one of its library's functions.
mlir::Location locationOf(mlir::MLIRContext* context, const runtime::Origin& origin);
runtime::Origin originOf(mlir::Location location);

/// What a kernel is told about an op. Attributes whose names start with `_` are left out.
runtime::Site siteOf(mlir::Operation* op);

} // namespace tensorspool::tf
