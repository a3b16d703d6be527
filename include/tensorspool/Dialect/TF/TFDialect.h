#pragma once

#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>

#include "tensorspool/Dialect/TF/TFDialect.h.inc"
#include "tensorspool/Dialect/TF/TFTypeDialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "tensorspool/Dialect/TF/TFTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "tensorspool/Dialect/TF/TFAttributes.h.inc"

namespace tensorspool::tf {

/// A unit attribute on each imported op that TensorFlow registers as stateful.
inline constexpr llvm::StringLiteral kStateful = "_stateful";

} // namespace tensorspool::tf
