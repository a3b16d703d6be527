// Each formula holds for ordinary arguments. The lanes that have others get their results from the C library.
#include "Complex.h"
#include "tensorspool/Native/VectorMath.h"

namespace tensorspool::native {

using runtime::ComplexFunction;

namespace {

bool isDouble(const Arithmetic& m) { return m.dtype == DType::Float64; }

Ir orLibrary(const Arithmetic& m, Ir isOrdinary, Ir value, ComplexFunction function, Ir x, Ir y = nullptr) {
  Code& code = m.code;
  int lanes = Code::lanesOf(x);
  llvm::AllocaInst* result = code.variable(value->getType());
  code.CreateStore(value, result);
  code.rarelyWhen(code.CreateNot(lanes > 1 ? code.CreateAndReduce(isOrdinary) : isOrdinary), [&] {
    llvm::Type* type = code.typeOf(m.dtype);
    llvm::Align alignment(sizeOf(m.dtype));
    Ir parts = code.variable(llvm::ArrayType::get(type, 4 * lanes));
    auto place = [&](int64_t part) { return code.CreateConstGEP1_64(type, parts, part * lanes); };
    for (auto [position, number] : llvm::enumerate(std::array{x, y ? y : x})) {
      code.CreateAlignedStore(code.real(number), place(2 * position), alignment);
      code.CreateAlignedStore(code.imaginary(number), place(2 * position + 1), alignment);
    }
    code.callRuntime("complex_function", {code.index(static_cast<int64_t>(function)), code.index(isDouble(m)),
                                          parts, code.index(lanes)});
    Ir real = code.CreateAlignedLoad(code.typeOf(m.dtype, lanes), place(0), alignment);
    Ir exact = code.complex(real, code.CreateAlignedLoad(real->getType(), place(1), alignment));
    code.CreateStore(m.select(isOrdinary, value, exact), result);
  });
  return code.read(result);
}

/// Whether the sum of the squares of the parts neither overflows nor loses digits.
Ir hasSafeSquares(const Arithmetic& m, Ir a, Ir b) {
  Ir size = m.abs(a);
  size = m.add(size, m.abs(b));
  double most = isDouble(m) ? 0x1p480 : 0x1p48;
  Ir isNotTiny = m.less(m.number(a, 1 / most), size);
  return m.code.CreateAnd(isNotTiny, m.less(size, m.number(a, most)));
}

/// Whether the square of e to the power of `a` is in range, and `b` is an angle.
Ir hasSafePowers(const Arithmetic& m, Ir a, Ir b) {
  Ir isSmall = m.less(m.abs(a), m.number(a, isDouble(m) ? 350 : 43));
  return m.code.CreateAnd(isSmall, m.less(m.abs(b), m.number(b, INFINITY)));
}

Ir ordinaryLog(const Arithmetic& m, Ir a, Ir b) {
  Ir squared = sumOfSquares(m, a, b), one = m.number(a, 1), half = m.number(a, 0.5);
  // Near the unit circle, the larger part's square less one has more digits than the rounded sum.
  Ir first = m.abs(a), second = m.abs(b), larger = m.maximum(first, second),
     smaller = m.minimum(first, second);
  Ir below = m.sub(larger, one), excess = m.mul(below, m.add(larger, one));
  excess = m.add(excess, m.mul(smaller, smaller));
  Ir near = math::log1p(m.code, excess), far = math::log(m.code, squared);
  Ir real = m.mul(half, m.select(m.less(m.abs(excess), half), near, far));
  return m.code.complex(real, math::atan2(m.code, b, a));
}

Ir hyperbolic(const Arithmetic& m, ComplexFunction function, Ir x) {
  Code& code = m.code;
  Ir a = code.real(x), b = code.imaginary(x);
  Ir sinh = math::sinh(code, a), cosh = math::cosh(code, a), sine = math::sin(code, b),
     cosine = math::cos(code, b);
  Ir real = nullptr, imaginary = nullptr;
  if (function == ComplexFunction::Tanh) {
    Ir scale = sumOfSquares(m, sinh, cosine);
    real = m.divide(m.mul(sinh, cosh), scale);
    imaginary = m.divide(m.mul(sine, cosine), scale);
  } else {
    real = m.mul(function == ComplexFunction::Sinh ? sinh : cosh, cosine);
    imaginary = m.mul(function == ComplexFunction::Sinh ? cosh : sinh, sine);
  }
  Ir isOrdinary = hasSafePowers(m, a, b);
  return orLibrary(m, isOrdinary, code.complex(real, imaginary), function, x);
}

Ir timesI(const Arithmetic& m, Ir x) {
  Ir real = m.negate(m.code.imaginary(x));
  return m.code.complex(real, m.code.real(x));
}

Ir overI(const Arithmetic& m, Ir x) {
  Ir real = m.code.imaginary(x);
  return m.code.complex(real, m.negate(m.code.real(x)));
}

} // namespace

Ir complexSqrt(const Arithmetic& m, Ir x) {
  Code& code = m.code;
  Ir a = code.real(x), b = code.imaginary(x), half = m.number(a, 0.5);
  Ir size = m.intrinsic(llvm::Intrinsic::sqrt, sumOfSquares(m, a, b));
  Ir larger = m.intrinsic(llvm::Intrinsic::sqrt, m.mul(half, m.add(size, m.abs(a))));
  Ir smaller = m.mul(half, m.divide(m.abs(b), larger)), isLeft = m.less(a, m.number(a, 0));
  Ir real = m.select(isLeft, smaller, larger);
  Ir root = code.complex(real, code.CreateCopySign(m.select(isLeft, larger, smaller), b));
  return orLibrary(m, hasSafeSquares(m, a, b), root, ComplexFunction::Sqrt, x);
}

Ir complexLog(const Arithmetic& m, Ir x) {
  Ir a = m.code.real(x), b = m.code.imaginary(x), logarithm = ordinaryLog(m, a, b);
  return orLibrary(m, hasSafeSquares(m, a, b), logarithm, ComplexFunction::Log, x);
}

Ir complexPower(const Arithmetic& m, Ir x, Ir y) {
  Code& code = m.code;
  Ir a = code.real(x), b = code.imaginary(x), exponent = complexProduct(m, y, ordinaryLog(m, a, b));
  Ir growth = code.real(exponent), angle = code.imaginary(exponent), isOrdinary = hasSafeSquares(m, a, b);
  isOrdinary = code.CreateAnd(isOrdinary, hasSafePowers(m, growth, angle));
  return orLibrary(m, isOrdinary, complexExp(m, exponent), ComplexFunction::Pow, x, y);
}

Ir complexSinh(const Arithmetic& m, Ir x) { return hyperbolic(m, ComplexFunction::Sinh, x); }
Ir complexCosh(const Arithmetic& m, Ir x) { return hyperbolic(m, ComplexFunction::Cosh, x); }
Ir complexTanh(const Arithmetic& m, Ir x) { return hyperbolic(m, ComplexFunction::Tanh, x); }
Ir complexSin(const Arithmetic& m, Ir x) { return overI(m, complexSinh(m, timesI(m, x))); }
Ir complexCos(const Arithmetic& m, Ir x) { return complexCosh(m, timesI(m, x)); }
Ir complexTan(const Arithmetic& m, Ir x) { return overI(m, complexTanh(m, timesI(m, x))); }

} // namespace tensorspool::native
