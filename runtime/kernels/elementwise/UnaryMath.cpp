#include "Elementwise.h"
#include "Exponential.h"
#include "Logarithm.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

constexpr TypeSet kSignedReals = kFloats | kIndices;

constexpr auto reciprocal = []<class T>(T x) { return T(1) / x; };

constexpr auto reciprocalRoot = []<class T>(T x) {
  // Unlike TensorFlow's other functions, this one takes the same side of its cut for either zero.
  if constexpr (kIsComplex<T>)
    x.imag(x.imag() == 0 ? 0 : x.imag());
  return reciprocal(std::sqrt(x));
};

constexpr auto absolute = []<class T>(T x) {
  if constexpr (std::is_integral_v<T>)
    return x < 0 ? -x : x;
  else
    return std::abs(x);
};

constexpr auto sign = []<class T>(T x) {
  if constexpr (kIsComplex<T>)
    return x == T(0) ? T(0) : x / std::abs(x);
  else
    return std::isnan(x) ? x : T((x > 0) - (x < 0));
};

constexpr auto roundToEven = []<class T>(T x) {
  if constexpr (std::is_integral_v<T>)
    return x;
  else
    return std::rint(x);
};

constexpr auto expm1 = []<class T>(T x) {
  if constexpr (kIsComplex<T>) {
    auto grown = std::expm1(x.real()), halfSine = std::sin(x.imag() / 2);
    return T(grown - 2 * (grown + 1) * halfSine * halfSine, (grown + 1) * std::sin(x.imag()));
  } else {
    return std::expm1(x);
  }
};

constexpr auto sigmoid = []<class T>(T x) {
  if constexpr (kIsComplex<T>)
    return T(1) / (T(1) + std::exp(-x));
  else
    return logistic(x);
};

} // namespace

KernelTable unaryMathKernels() {
  static constexpr Kernel kTable[] = {
      unary<kSignedReals>("Abs", absolute),
      unary<kSignedReals | kComplexes>("Neg", [](auto x) { return -x; }),
      unary<kSignedReals | kComplexes>("Sign", sign),
      unary<kWideNumbers>("Square", [](auto x) { return times(x, x); }),
      unary<kInexact>("Inv", reciprocal),
      unary<kInexact>("Reciprocal", reciprocal),
      unary<kInexact>("Sqrt", [](auto x) { return std::sqrt(x); }),
      unary<kInexact>("Rsqrt", reciprocalRoot),
      unary<kInexact>("Exp", [](auto x) { return std::exp(x); }),
      unary<kInexact>("Expm1", expm1),
      unary<kInexact>("Log", [](auto x) { return std::log(x); }),
      unary<kInexact>("Log1p", [](auto x) { return logOfOnePlus(x); }),
      unary<kInexact>("Sigmoid", sigmoid),
      unary<kInexact>("Sin", [](auto x) { return std::sin(x); }),
      unary<kInexact>("Cos", [](auto x) { return std::cos(x); }),
      unary<kInexact>("Tan", [](auto x) { return std::tan(x); }),
      unary<kInexact>("Asin", [](auto x) { return std::asin(x); }),
      unary<kInexact>("Acos", [](auto x) { return std::acos(x); }),
      unary<kInexact>("Atan", [](auto x) { return std::atan(x); }),
      unary<kInexact>("Sinh", [](auto x) { return std::sinh(x); }),
      unary<kInexact>("Cosh", [](auto x) { return std::cosh(x); }),
      unary<kInexact>("Tanh", [](auto x) { return hyperbolicTangent(x); }),
      unary<kInexact>("Asinh", [](auto x) { return std::asinh(x); }),
      unary<kInexact>("Acosh", [](auto x) { return std::acosh(x); }),
      unary<kInexact>("Atanh", [](auto x) { return std::atanh(x); }),
      unary<kFloats>("Floor", [](auto x) { return std::floor(x); }),
      unary<kFloats>("Ceil", [](auto x) { return std::ceil(x); }),
      unary<kFloats>("Rint", roundToEven),
      unary<kSignedReals>("Round", roundToEven),
      unary<kFloats>("IsNan", [](auto x) { return std::isnan(x); }),
      unary<kFloats>("IsInf", [](auto x) { return std::isinf(x); }),
      unary<kFloats>("IsFinite", [](auto x) { return std::isfinite(x); }),
      unary<kComplexes>("Real", [](auto x) { return x.real(); }),
      unary<kComplexes>("Imag", [](auto x) { return x.imag(); }),
      unary<kComplexes>("Conj", [](auto x) { return std::conj(x); }),
      unary<kComplexes>("Angle", [](auto x) { return std::arg(x); }),
      unary<kComplexes>("ComplexAbs", absolute),
  };
  return kTable;
}

} // namespace tensorspool::runtime
