#pragma once

#include <llvm/IR/IRBuilder.h>
#include <memory>

namespace tensorspool::native::math {

using Emitter = std::function<llvm::Value*(llvm::IRBuilderBase&, llvm::Value* x, llvm::Value* y)>;

/// An emitter's code, compiled for one vector length and loaded.
struct CompiledFunction {
  /// One lane means a scalar. Without `forHost`, the code is for the architecture's oldest CPU.
  CompiledFunction(const Emitter& emit, bool isFloat, unsigned lanes, bool forHost);

  void (*call)(const void* x, const void* y, void* result);
  std::shared_ptr<void> code;
};

} // namespace tensorspool::native::math
