#pragma once

#include "Tables.h"
#include "Variables.h"
#include "tensorspool/runtime/ModelState.h"

namespace tensorspool {

/// Imports what the signature needs. Throws UnsupportedOps, or else sets `doubtful` to the nodes that have no
/// kernel: only the compiler can tell whether those are dead.
mlir::OwningOpRef<mlir::ModuleOp> importSaved(mlir::MLIRContext& context, const SavedGraph& saved,
                                              const GraphSignature& signature, bool readsAssets,
                                              std::vector<runtime::Origin>& doubtful);

/// Gives a model's variables and tables their first values as TensorFlow does: it restores the checkpoint,
/// and then runs the init op. All files are read when this is made, and nothing runs until it is asked.
class Setup {
public:
  /// Binds the resources of `module`, which was imported for `signature`.
  Setup(SavedGraph& saved, const GraphSignature& signature, mlir::ModuleOp module);

  /// Whether the module's calls can change the contents.
  bool callsChangeContents() const { return callsChangeContents_; }
  runtime::ModelContents run(const runtime::RunOptions& options);

private:
  void importInitOp(SavedGraph& saved, mlir::MLIRContext& context, const Initialisers& initialisers);

  BoundVariables variables_, initVariables_;
  std::vector<DeclaredTable> tables_;
  std::vector<std::vector<runtime::Tensor>> savedEntries_; ///< Each table's keys and values, or nothing.
  bool callsChangeContents_ = false;

  mlir::OwningOpRef<mlir::ModuleOp> initOp_;
  std::vector<runtime::Tensor> assetPaths_; ///< The init op's inputs.
  decltype(runtime::ModelContents::assets) assets_;
  runtime::ModelState initState_;
};

} // namespace tensorspool
