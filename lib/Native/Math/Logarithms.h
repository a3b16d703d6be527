#pragma once

#include "Arithmetic.h"

namespace tensorspool::native::math {

/// x = 2^exponent mantissa, with the mantissa within a factor sqrt(2) of 1.
struct Factored {
  Factored(Arithmetic& a, llvm::Value* x);
  /// Not finite if log(x) is not, and then equal to it.
  llvm::Value* exponent;
  /// The exponent in the place of a float's, without bias.
  llvm::Value* exponentField;
  llvm::Value* mantissa;
};

} // namespace tensorspool::native::math
