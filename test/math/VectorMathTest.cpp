// Measures each function against libm at a higher precision. docs/accuracy.md lists the bounds.
#include "tensorspool/Native/VectorMath.h"

#include "CompiledFunction.h"

#include <cmath>
#include <gtest/gtest.h>
#include <random>

namespace tensorspool::native::math {
namespace {

using Wide = long double;

const bool kThorough = std::getenv("MATH_TEST_THOROUGH") != nullptr;

struct Function {
  std::string name;
  Emitter emit;
  std::function<Wide(Wide, Wide)> exact;
  double ulps;
  Wide largest = INFINITY; ///< Of a result's magnitude.
  /// Where it is set and true, a result below 1 is only as accurate as 1 is.
  bool (*cancels)(Wide) = nullptr;
  bool takesVectors = true;
};

Function unary(std::string name, llvm::Value* (*emit)(llvm::IRBuilderBase&, llvm::Value*),
               Wide (*exact)(Wide), double ulps, Wide largest = INFINITY) {
  return {std::move(name),
          [=](llvm::IRBuilderBase& builder, llvm::Value* x, llvm::Value*) { return emit(builder, x); },
          [=](Wide x, Wide) { return exact(x); }, ulps, largest};
}

Function cancelling(Function function, bool (*where)(Wide)) {
  function.cancels = where;
  return function;
}

Function ofScalars(Function function) {
  function.takesVectors = false;
  return function;
}

Function constantPower(std::string name, double power, double ulps) {
  auto emit = [=](llvm::IRBuilderBase& builder, llvm::Value* x, llvm::Value*) {
    return pow(builder, x, llvm::ConstantFP::get(x->getType(), power));
  };
  return {std::move(name), emit, [=](Wide x, Wide) { return powl(x, power); }, ulps};
}

template <class T>
struct Sample {
  using Limits = std::numeric_limits<T>;

  explicit Sample(int draws) {
    std::vector<T> edges;
    for (T size : {T(0), Limits::min(), T(0.5), T(1), T(2), T(3), T(0x1p23) + 1, T(0x1p24), Limits::max(),
                   Limits::infinity(), Limits::quiet_NaN()})
      edges.insert(edges.end(), {size, -size});
    for (T first : edges)
      for (T second : edges)
        add(first, second);
    for (T threshold : {std::log(Limits::max()), std::log(Limits::min()), T(1), T(-1), T(0.785)})
      addAround(threshold);
    // Near the zeros of sin and cos, where the reduction is tested hardest.
    for (int turns = 1; turns < 4200; ++turns)
      addAround(turns * std::numbers::pi_v<Wide> / 2);
    for (int turns = 1; turns < 4200; ++turns)
      addAround(turns * 3989 * std::numbers::pi_v<Wide> / 2);
    for (double range : {0.78, 2.0, 10.0, 100.0, 750.0, 6400.0, 2.6e7})
      for (int i = 0; i < draws; ++i)
        add(uniform(range), i % 2 ? uniform(300 / range) : std::round(uniform(9)));
    for (int exponents : {30, Limits::max_exponent - 2})
      for (int i = 0; i < draws; ++i)
        add(std::copysign(std::exp2(uniform(exponents)), uniform(1)), uniform(3));
  }

  void add(T first, T second) { x.push_back(first), y.push_back(second); }
  void addAround(T centre) {
    for (T value : {std::nextafter(centre, -Limits::max()), centre, std::nextafter(centre, Limits::max())})
      add(value, uniform(1e8));
  }
  double uniform(double range) { return std::uniform_real_distribution(-range, range)(random); }

  std::mt19937_64 random{1}; // NOLINT(bugprone-random-generator-seed)
  std::vector<T> x, y;
};

/// Infinite where a NaN, an infinity or the sign of a zero is wrong.
template <class T>
double errorInUlps(T found, Wide exact, bool cancels) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(found))
    return std::isnan(exact) == std::isnan(found) ? 0 : INFINITY;
  if (cancels && std::abs(exact) < 1)
    return std::abs(found - exact) / Limits::epsilon();
  if (std::signbit(found) != std::signbit(exact))
    return INFINITY;
  if (std::isinf(static_cast<T>(exact)) || exact == 0)
    return found == static_cast<T>(exact) ? 0 : INFINITY;
  if (found == 0 && std::abs(exact) < Limits::min())
    return 0;
  return std::abs(found - exact) /
         std::ldexp(Wide(1), std::max(std::ilogb(exact), Limits::min_exponent - 1) - Limits::digits + 1);
}

template <class T>
void measure(const Function& function) {
  static const Sample<T> sample(kThorough ? 400'000 : 10'000);
  std::vector<Wide> exact(sample.x.size());
  std::ranges::transform(sample.x, sample.y, exact.begin(), function.exact);
  double worst = 0;
  for (auto [lanes, forHost] : {std::pair{1U, true}, {3U, true}, {16U, true}, {1U, false}, {6U, false}}) {
    if (lanes > 1 && !function.takesVectors)
      continue;
    CompiledFunction compiled(function.emit, sizeof(T) == 4, lanes, forHost);
    for (size_t start = 0; start + lanes <= exact.size(); start += lanes) {
      T found[16];
      compiled.call(&sample.x[start], &sample.y[start], found);
      for (size_t i = start; i < start + lanes; ++i) {
        double error =
            errorInUlps(found[i - start], exact[i], function.cancels && function.cancels(sample.x[i]));
        worst = std::max(worst, error);
        ASSERT_TRUE(error <= function.ulps && !(std::abs(found[i - start]) > function.largest))
            << std::setprecision(18) << "(" << sample.x[i] << ", " << sample.y[i] << ") gives "
            << found[i - start] << " for " << exact[i] << ": " << error << " ULPs, with " << lanes
            << " lanes on " << (forHost ? "this CPU" : "the baseline");
      }
    }
  }
  if (kThorough)
    std::printf("%s, %zu bytes: worst error %.2f ULPs\n", function.name.c_str(), sizeof(T), worst);
}

class Accuracy : public testing::TestWithParam<Function> {};

TEST_P(Accuracy, OfFloat) { measure<float>(GetParam()); }
TEST_P(Accuracy, OfDouble) { measure<double>(GetParam()); }

Wide exactSigmoid(Wide x) { return 1 / (1 + expl(-x)); }
Wide exactSoftplus(Wide x) { return x > 100 ? x : log1pl(expl(x)); }

/// The y with erfc(y) = tail, by Newton's method.
Wide erfcinv(Wide tail) {
  if (!(tail > 0))
    return tail == 0 ? INFINITY : NAN;
  Wide y = sqrtl(-logl(tail));
  for (int step = 0; step < 8; ++step)
    y += logl(erfcl(y) / tail) * erfcl(y) * expl(y * y) / (2 * std::numbers::inv_sqrtpi_v<Wide>);
  return y;
}

Wide exactErfinv(Wide x) {
  if (!(fabsl(x) < 0.5))
    return copysignl(erfcinv(1 - fabsl(x)), x);
  Wide y = x;
  for (int step = 0; step < 6 && x != 0; ++step)
    y -= (erfl(y) - x) * expl(y * y) / (2 * std::numbers::inv_sqrtpi_v<Wide>);
  return y;
}

Wide exactNdtri(Wide p) {
  return std::numbers::sqrt2_v<Wide> * (p < 0.25 ? -erfcinv(2 * p) : exactErfinv(2 * p - 1));
}

Wide exactDigamma(Wide x) {
  constexpr Wide kPi = std::numbers::pi_v<Wide>;
  if (x <= 0)
    return x == rintl(x) ? NAN : exactDigamma(1 - x) - kPi / tanl(kPi * (x - rintl(x)));
  if (x < 60)
    return exactDigamma(x + 1) - 1 / x;
  Wide z = 1 / (x * x);
  return logl(x) - 1 / (2 * x) - z * (1 / 12.0L - z * (1 / 120.0L - z * (1 / 252.0L - z / 240)));
}

const Function kFunctions[] = {
    unary("exp", exp, expl, 1.5),
    unary("expm1", expm1, expm1l, 2.5),
    unary("log", log, logl, 1.5),
    unary("log1p", log1p, log1pl, 2),
    unary("tanh", tanh, tanhl, 5, 1),
    unary("sigmoid", sigmoid, exactSigmoid, 3, 1),
    unary("softplus", softplus, exactSoftplus, 3.5),
    unary("sin", sin, sinl, 3, 1),
    unary("cos", cos, cosl, 3, 1),
    unary("erf", erf, erfl, 3, 1),
    unary("erfc", erfc, erfcl, 8, 2),
    unary("erfinv", erfinv, exactErfinv, 6),
    unary("ndtri", ndtri, exactNdtri, 7),
    cancelling(unary("lgamma", lgamma, lgammal, 12), [](Wide x) { return x < 0; }),
    cancelling(unary("digamma", digamma, exactDigamma, 64), [](Wide) { return true; }),
    unary("tan", tan, tanl, 5),
    unary("asin", asin, asinl, 4),
    unary("acos", acos, acosl, 4),
    unary("atan", atan, atanl, 3),
    {"atan2", atan2, atan2l, 3},
    unary("sinh", sinh, sinhl, 4),
    unary("cosh", cosh, coshl, 4),
    unary("asinh", asinh, asinhl, 4),
    unary("acosh", acosh, acoshl, 4),
    unary("atanh", atanh, atanhl, 4),
    {"pow", pow, powl, 1},
    ofScalars(unary("ownSin", ownSin, sinl, 3, 1)),
    ofScalars(unary("ownCos", ownCos, cosl, 3, 1)),
    ofScalars({"ownPow", ownPow, powl, 2}),
    ofScalars({"ownRemainder", ownRemainder, fmodl, 0}),
    constantPower("inverseSquare", -2, 2.5),
    constantPower("powerZero", 0, 0),
    constantPower("cube", 3, 2.5),
    constantPower("fourthPower", 4, 2.5),
};

INSTANTIATE_TEST_SUITE_P(VectorMath, Accuracy, testing::ValuesIn(kFunctions),
                         [](const auto& info) { return info.param.name; });

} // namespace
} // namespace tensorspool::native::math
