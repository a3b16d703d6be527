#pragma once

#include "tensorspool/Driver/Compile.h"

#include <mutex>

namespace tensorspool {

/// A second version of a program's code, which tells a runtime::Stopwatch the op that it is working on.
class MarkedCode {
public:
  using Import = llvm::function_ref<mlir::OwningOpRef<mlir::ModuleOp>()>;
  /// The first call compiles it, from the module and the options that gave `program`. Null if that fails.
  runtime::Program::Entry entry(const runtime::Program& program, Import import,
                                const CompileOptions& options);

private:
  std::once_flag compiled_;
  std::shared_ptr<void> code_;
  runtime::Program::Entry entry_ = nullptr;
};

} // namespace tensorspool
