#pragma once

#include "tensorspool/Import/Resources.h"
#include "tensorspool/runtime/LookupTable.h"

namespace tensorspool {

struct DeclaredTable {
  ResourceName name;
  runtime::LookupTable::Kind kind;
};

/// The ops that bindTables() replaces. Only an init op may read files.
std::vector<llvm::StringRef> tableOps(bool readsAssets);

/// Replaces TensorFlow's ops on tables with those on the model's own, which go by their position in `tables`.
/// Adds those that are new. Returns whether the module can change any.
bool bindTables(mlir::ModuleOp module, std::vector<DeclaredTable>& tables, bool readsAssets);

} // namespace tensorspool
