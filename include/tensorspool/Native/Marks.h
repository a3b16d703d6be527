// Marks tell a runtime::Stopwatch which op generated code is working on.
#pragma once

#include <mlir/IR/Operation.h>

namespace tensorspool::native {

class Code;

/// Only a module that has this attribute gets marks.
inline constexpr llvm::StringLiteral kMarked = "spool.marked";

/// Calls `emit`, and puts marks around its code if that is worth timing.
void emitBetweenMarks(Code& code, mlir::Operation* op, llvm::function_ref<void()> emit);

} // namespace tensorspool::native
