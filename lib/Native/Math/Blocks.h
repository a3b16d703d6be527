// Control flow for the few functions that need it.
#pragma once

#include <llvm/IR/IRBuilder.h>

namespace tensorspool::native::math {

/// `rare()` if the condition holds in any lane, else `usual()`. The weight tells the two apart for the
/// register allocator: `usual` is expected that many times as often.
llvm::Value* ifAnyLane(llvm::IRBuilderBase& builder, llvm::Value* condition, unsigned weight,
                       llvm::function_ref<llvm::Value*()> rare, llvm::function_ref<llvm::Value*()> usual);

/// Applies an intrinsic that becomes a call of libm, in a loop over the lanes to keep the code small.
llvm::Value* callPerLane(llvm::IRBuilderBase& builder, llvm::Intrinsic::ID function,
                         llvm::ArrayRef<llvm::Value*> arguments);

} // namespace tensorspool::native::math
