#pragma once

#include "Code.h"

namespace tensorspool::native {

/// TensorFlow's arithmetic for one dtype, on scalars or vectors.
struct Arithmetic {
  bool isFloat() const { return isFloating(dtype); }
  /// A constant of the same type as `like`.
  Ir number(Ir like, double value) const;

  Ir add(Ir a, Ir b) const;
  Ir sub(Ir a, Ir b) const;
  Ir mul(Ir a, Ir b) const;
  Ir negate(Ir a) const { return isFloat() ? code.CreateFNeg(a) : code.CreateNeg(a); }
  Ir abs(Ir a) const;
  /// An integer divisor is not zero. Rounds towards zero.
  Ir divide(Ir a, Ir b) const;
  Ir remainder(Ir a, Ir b) const;
  Ir floorDivide(Ir a, Ir b) const;
  Ir floorRemainder(Ir a, Ir b) const;

  Ir less(Ir a, Ir b) const;
  Ir lessEqual(Ir a, Ir b) const;
  Ir equal(Ir a, Ir b) const { return isFloat() ? code.CreateFCmpOEQ(a, b) : code.CreateICmpEQ(a, b); }
  Ir isNan(Ir a) const { return code.CreateFCmpUNO(a, a); }
  /// NaN if either is.
  Ir maximum(Ir a, Ir b) const { return extreme(a, b, true); }
  Ir minimum(Ir a, Ir b) const { return extreme(a, b, false); }
  Ir select(Ir condition, Ir yes, Ir no) const { return code.CreateSelect(condition, yes, no); }
  Ir intrinsic(llvm::Intrinsic::ID name, Ir a) const { return code.CreateUnaryIntrinsic(name, a); }
  Ir convert(Ir a, DType to) const;

  Ir extreme(Ir a, Ir b, bool largest) const;

  Code& code;
  DType dtype;
  /// Whether a product may skip its rounding and fuse into a sum. Only those of a matrix product may.
  bool mayFuse = false;
};

} // namespace tensorspool::native
