#pragma once

#include "tensorspool/Analysis/Hints.h"
#include "tensorspool/Driver/Compile.h"
#include "tensorspool/Import/ImportGraph.h"

namespace tensorspool::interop {

/// A traced function, as `_export.Source` hands it to a back end.
struct Source {
  /// `graph` is a GraphDef, `ops` an OpList, and `interface` the JSON that `_export.py` describes.
  Source(std::string graph, std::string ops, std::string_view interface);
  mlir::OwningOpRef<mlir::ModuleOp> import(mlir::MLIRContext& context) const;

  std::string graph;
  std::string ops;
  GraphSignature signature;
  /// What each feed is expected to hold. Only a back end that checks this may put it in the signature.
  std::vector<std::vector<runtime::TensorType>> elements;
  /// Which of the traced shapes the code may not count on.
  Doubted hints = Doubted::None;
  CompileOptions options;
  /// For the XLA back end, the first guess at the capacity of a list.
  std::optional<int64_t> capacity;
};

} // namespace tensorspool::interop
