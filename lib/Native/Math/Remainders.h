#pragma once

#include "Arithmetic.h"

namespace tensorspool::native::math {

/// x = whole pi / 2 + rest, for one finite double of at least 1/2 in size. Only the last two bits of `whole`
/// count.
struct QuarterTurns {
  QuarterTurns(Arithmetic& a, llvm::Value* x);
  llvm::Value *whole, *rest;
};

} // namespace tensorspool::native::math
