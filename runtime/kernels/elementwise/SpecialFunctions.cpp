#include "Elementwise.h"

#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

namespace tensorspool::runtime {
namespace {

namespace special = Eigen::numext;

/// These are series and iterations, of which one copy in double precision serves both types.
template <auto Function>
constexpr auto inDouble = []<class T>(T x, auto... rest) { return static_cast<T>(Function(x, rest...)); };

[[gnu::noinline]] double ndtri(const double& p) { return p < 0 || p > 1 ? NAN : special::ndtri(p); }

double erfinv(const double& x) { return ndtri(x / 2 + 0.5) / std::numbers::sqrt2; }

[[gnu::noinline]] double expint(const double& x) { return x < 0 || std::isinf(x) ? NAN : std::expint(x); }

void betainc(KernelCall& call) {
  for (int index = 0; index < 3; ++index) {
    const Tensor &one = call.input(index), &other = call.input((index + 1) % 3);
    require(one.rank() == 0 || other.rank() == 0 || one.shape() == other.shape(),
            "Shapes of a, b and x are inconsistent: ", one.shape(), " vs. ", other.shape());
  }
  ElementLoop loop = elementLoop<kFloats, 3>(call.input(0).dtype(), inDouble<special::betainc<double>>);
  mapInputs(call, loop, 3, Shapes::Broadcast);
}

} // namespace

KernelTable specialFunctionKernels() {
  static constexpr Kernel kTable[] = {
      unary<kFloats>("Erf", [](auto x) { return std::erf(x); }),
      unary<kFloats>("Erfc", [](auto x) { return std::erfc(x); }),
      unary<kFloats>("Erfinv", inDouble<erfinv>),
      unary<kFloats>("Ndtri", inDouble<ndtri>),
      unary<kFloats>("Lgamma", inDouble<special::lgamma<double>>),
      unary<kFloats>("Digamma", inDouble<special::digamma<double>>),
      unary<kFloats>("Expint", inDouble<expint>),
      unary<kFloats>("BesselI0", inDouble<special::bessel_i0<double>>),
      unary<kFloats>("BesselI0e", [](auto x) { return special::bessel_i0e(x); }),
      unary<kFloats>("BesselI1", inDouble<special::bessel_i1<double>>),
      unary<kFloats>("BesselI1e", [](auto x) { return special::bessel_i1e(x); }),
      unary<kFloats>("BesselJ0", inDouble<special::bessel_j0<double>>),
      unary<kFloats>("BesselJ1", inDouble<special::bessel_j1<double>>),
      unary<kFloats>("BesselK0", inDouble<special::bessel_k0<double>>),
      unary<kFloats>("BesselK0e", inDouble<special::bessel_k0e<double>>),
      unary<kFloats>("BesselK1", inDouble<special::bessel_k1<double>>),
      unary<kFloats>("BesselK1e", inDouble<special::bessel_k1e<double>>),
      unary<kFloats>("BesselY0", inDouble<special::bessel_y0<double>>),
      unary<kFloats>("BesselY1", inDouble<special::bessel_y1<double>>),
      binary<kFloats>("Igamma", inDouble<special::igamma<double>>),
      binary<kFloats>("Igammac", inDouble<special::igammac<double>>),
      binary<kFloats>("IgammaGradA", inDouble<special::igamma_der_a<double>>),
      binary<kFloats>("RandomGammaGrad", inDouble<special::gamma_sample_der_alpha<double>>),
      binary<kFloats>("Polygamma", inDouble<special::polygamma<double>>),
      binary<kFloats>("Zeta", inDouble<special::zeta<double>>),
      widening<kFloats, betainc>("Betainc"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
