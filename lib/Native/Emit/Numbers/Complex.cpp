#include "Complex.h"

#include "tensorspool/Native/VectorMath.h"

namespace tensorspool::native {

namespace {

std::array<Ir, 2> partsOf(const Arithmetic& m, Ir x) { return {m.code.real(x), m.code.imaginary(x)}; }

Ir isZero(const Arithmetic& m, Ir x) { return m.equal(x, m.number(x, 0)); }

Ir norm(const Arithmetic& m, Ir a, Ir b) { return m.intrinsic(llvm::Intrinsic::sqrt, sumOfSquares(m, a, b)); }

} // namespace

Ir sumOfSquares(const Arithmetic& m, Ir a, Ir b) {
  Ir first = m.mul(a, a);
  return m.add(first, m.mul(b, b));
}

Ir complexProduct(const Arithmetic& m, Ir x, Ir y) {
  auto [a, b] = partsOf(m, x);
  auto [c, d] = partsOf(m, y);
  Ir ac = m.mul(a, c), bd = m.mul(b, d), ad = m.mul(a, d), bc = m.mul(b, c), real = m.sub(ac, bd);
  return m.code.complex(real, m.add(ad, bc));
}

/// Smith's method, which squares nothing, and is a plain division where the divisor is real.
Ir complexQuotient(const Arithmetic& m, Ir x, Ir y) {
  auto [a, b] = partsOf(m, x);
  auto [c, d] = partsOf(m, y);
  // Where the divisor's imaginary part is the larger, both numbers are first multiplied by -i.
  Ir turns = m.less(m.abs(c), m.abs(d));
  std::tie(a, b) = std::pair{m.select(turns, b, a), m.select(turns, m.negate(a), b)};
  std::tie(c, d) = std::pair{m.select(turns, d, c), m.select(turns, m.negate(c), d)};
  Ir ratio = m.select(isZero(m, d), m.number(d, 0), m.divide(d, c)), scale = m.add(c, m.mul(d, ratio));
  Ir real = m.divide(m.add(a, m.mul(b, ratio)), scale);
  return m.code.complex(real, m.divide(m.sub(b, m.mul(a, ratio)), scale));
}

Ir complexAbs(const Arithmetic& m, Ir x) {
  auto [a, b] = partsOf(m, x);
  a = m.abs(a);
  b = m.abs(b);
  Ir infinity = m.number(a, INFINITY), size = nullptr;
  if (m.dtype == DType::Float32) {
    Arithmetic wide{m.code, DType::Float64};
    Ir first = m.convert(a, wide.dtype);
    size = wide.convert(norm(wide, first, m.convert(b, wide.dtype)), m.dtype);
  } else {
    // A power of two keeps the squares in range, and changes no digit.
    Ir sum = m.add(a, b), isHuge = m.less(m.number(a, 0x1p400), sum),
       isTiny = m.less(sum, m.number(a, 0x1p-400));
    auto factor = [&](double forHuge) {
      return m.select(isHuge, m.number(a, forHuge),
                      m.select(isTiny, m.number(a, 1 / forHuge), m.number(a, 1)));
    };
    Ir scale = factor(0x1p-600), first = m.mul(a, scale);
    size = norm(m, first, m.mul(b, scale));
    size = m.mul(size, factor(0x1p600));
  }
  return m.select(m.code.CreateOr(m.equal(a, infinity), m.equal(b, infinity)), infinity, size);
}

Ir complexAngle(const Arithmetic& m, Ir x) {
  auto [a, b] = partsOf(m, x);
  return math::atan2(m.code, b, a);
}

Ir complexExp(const Arithmetic& m, Ir x) {
  auto [a, b] = partsOf(m, x);
  Ir size = math::exp(m.code, a), cosine = math::cos(m.code, b), sine = math::sin(m.code, b);
  // As in C: a real argument gives a real result, and an infinite one a size that no angle changes.
  Ir hasNoAngle = m.code.CreateAnd(m.equal(m.abs(a), m.number(a, INFINITY)), m.isNan(cosine));
  Ir real = m.select(hasNoAngle, size, m.mul(size, cosine));
  Ir imaginary = m.select(m.code.CreateAnd(hasNoAngle, isZero(m, size)), size, m.mul(size, sine));
  return m.code.complex(real, m.select(isZero(m, b), b, imaginary));
}

} // namespace tensorspool::native
