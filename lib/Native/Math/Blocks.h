// Control flow for the few functions that need it.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace tensorspool::native::math {

/// `rare()` if the condition holds in any lane, else `usual()`. The weight tells the two apart for the
/// register allocator: `usual` is expected that many times as often.
llvm::Value* ifAnyLane(llvm::IRBuilderBase& builder, llvm::Value* condition, unsigned weight,
                       llvm::function_ref<llvm::Value*()> rare, llvm::function_ref<llvm::Value*()> usual);

} // namespace tensorspool::native::math
