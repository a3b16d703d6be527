#pragma once

#include "Library.h"

#include <mlir/IR/OperationSupport.h>

namespace tensorspool::importer {

/// A NodeDef's attributes, checked against the signature and completed with its defaults. Of those that the
/// signature lacks, only the ones meant for XLA are kept.
mlir::NamedAttrList decodeAttributes(mlir::MLIRContext* context, proto::Message node,
                                     const OpSignature& signature);

/// The element type of each tensor that an argument stands for.
llvm::SmallVector<mlir::Type> argumentTypes(mlir::MLIRContext* context, const OpSignature::Argument& argument,
                                            const mlir::NamedAttrList& attributes);

} // namespace tensorspool::importer
