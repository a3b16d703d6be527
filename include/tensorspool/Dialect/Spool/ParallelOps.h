#pragma once

#include "tensorspool/Dialect/Spool/SpoolDialect.h"

#define GET_OP_CLASSES
#include "tensorspool/Dialect/Spool/ParallelOps.h.inc"

namespace tensorspool::spool {

/// Its ends are the wrong way round, so that any claim replaces both.
inline const llvm::SmallVector<int64_t, 4> kEmptyInterval{INT32_MAX, 0};

/// A unit attribute of an `scf.if` whose else branch hardly ever runs, and so is not worth fast code.
inline constexpr llvm::StringLiteral kRareElse = "spool.rare_else";
/// A unit attribute of a sum in a tile. It adds its terms one after another, as it did over the whole batch.
inline constexpr llvm::StringLiteral kInOrder = "spool.in_order";
/// A unit attribute that a back end gives to a region for which it has no code. That never succeeds.
inline constexpr llvm::StringLiteral kDeclined = "spool.declined";

} // namespace tensorspool::spool
