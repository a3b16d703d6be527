#pragma once

#include "Code.h"

namespace tensorspool::native {

/// TensorFlow's arithmetic for one dtype, on scalars or vectors. Each result is rounded to that dtype.
struct Arithmetic {
  bool isFloat() const { return isFloating(dtype); }
  bool isComplex() const { return runtime::isComplex(dtype); }
  bool isInexact() const { return isFloat() || isComplex(); }
  /// For the real and imaginary parts.
  Arithmetic parts() const { return {code, partOf(dtype), mayFuse}; }
  /// A constant of the same type as `like`.
  Ir number(Ir like, double value) const;

  Ir add(Ir a, Ir b) const;
  Ir sub(Ir a, Ir b) const;
  Ir mul(Ir a, Ir b) const;
  Ir negate(Ir a) const;
  Ir conjugate(Ir a) const;
  /// Real, even of a complex number.
  Ir abs(Ir a) const;
  /// An integer divisor is not zero. Rounds towards zero.
  Ir divide(Ir a, Ir b) const;
  Ir remainder(Ir a, Ir b) const;
  Ir floorDivide(Ir a, Ir b) const;
  Ir floorRemainder(Ir a, Ir b) const;

  Ir less(Ir a, Ir b) const;
  Ir lessEqual(Ir a, Ir b) const;
  Ir equal(Ir a, Ir b) const;
  Ir isNan(Ir a) const;
  /// NaN if either is.
  Ir maximum(Ir a, Ir b) const { return extreme(a, b, true); }
  Ir minimum(Ir a, Ir b) const { return extreme(a, b, false); }
  Ir select(Ir condition, Ir yes, Ir no) const { return code.blend(condition, yes, no); }
  Ir intrinsic(llvm::Intrinsic::ID name, Ir a) const { return code.CreateUnaryIntrinsic(name, a); }
  Ir convert(Ir a, DType to) const;
  /// Of what was computed in a wider type.
  Ir round(Ir a) const { return code.rounded(a, dtype); }

  Ir extreme(Ir a, Ir b, bool largest) const;

  Code& code;
  DType dtype;
  /// Whether a product may skip its rounding and fuse into a sum. Only those of a matrix product may.
  bool mayFuse = false;
};

} // namespace tensorspool::native
