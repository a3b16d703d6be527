#include "Elementwise.h"
#include "Logarithm.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

constexpr auto add = [](auto x, auto y) { return x + y; };

/// Whether dividing by this integer is the same as negating, which must not trap on the smallest integer.
template <class T>
bool negates(T divisor) {
  require(divisor != 0, "Integer division by zero");
  return std::is_signed_v<T> && divisor == T(-1);
}

constexpr auto divide = []<class T>(T x, T y) {
  if constexpr (std::is_integral_v<T>)
    return negates(y) ? -x : x / y;
  else
    return x / y;
};

/// Halves are not widened for these, as the quotient's own rounding may decide which whole number is next.
constexpr TypeSet kDivisible = kReals | kHalves;

template <class T>
auto roundedQuotient(T x, T y) {
  if constexpr (sizeof(T) == 2)
    return static_cast<float>(static_cast<T>(static_cast<float>(x) / static_cast<float>(y)));
  else
    return x / y;
}

constexpr auto truncateDiv = []<class T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>)
    return divide(x, y);
  else
    return T(std::trunc(roundedQuotient(x, y)));
};

constexpr auto truncateMod = []<class T>(T x, T y) {
  if constexpr (std::is_integral_v<T>)
    return negates(y) ? 0 : x % y;
  else
    return std::fmod(x, y);
};

constexpr auto floorDiv = []<class T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    T quotient = divide(x, y);
    return quotient * y != x && (x < 0) != (y < 0) ? quotient - 1 : quotient;
  } else {
    return T(std::floor(roundedQuotient(x, y)));
  }
};

constexpr auto floorMod = []<class T>(T x, T y) {
  T rest = truncateMod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
};

constexpr auto power = []<class T>(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    require(exponent >= 0, "Integers to negative integer powers are not allowed");
    T result = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
      result *= exponent % 2 ? base : 1;
    return result;
  } else {
    return std::pow(base, exponent);
  }
};

constexpr auto divNoNan = []<class T>(T x, T y) {
  return y == T(0) || (kIsComplex<T> && times(x, conjugate(y)) == T(0)) ? T(0) : x / y;
};

constexpr auto xlog1py = []<class T>(T x, T y) { return x == T(0) ? T(0) : x * logOfOnePlus(y); };

void biasAdd(KernelCall& call) {
  const Tensor &value = call.input(0), &bias = call.input(1);
  require(value.rank() >= 2, "Input tensor must be at least 2D: ", value.shape());
  require(bias.rank() == 1, "Biases must be 1D: ", bias.shape());
  requireType(bias, value.dtype());
  int channel = hasChannelsLast(call.attributes()) ? value.rank() - 1 : 1;
  require(bias.dim(0) == value.dim(channel),
          "Must provide as many biases as the last dimension of the input ", "tensor: ", bias.shape(),
          " vs. ", value.shape());
  Shape aligned = bias.shape();
  for (int axis = channel + 1; axis < value.rank(); ++axis)
    aligned.append(1);
  ElementLoop loop = elementLoop<kWideNumbers, 2>(value.dtype(), add);
  Mapping(value.shape()).add(value).add(bias, aligned).run(call, loop, 1);
}

void clipByValue(KernelCall& call) {
  const Tensor &value = call.input(0), &low = call.input(1), &high = call.input(2);
  auto fits = [&](const Tensor& bound) { return bound.rank() == 0 || bound.shape() == value.shape(); };
  require(fits(low) && fits(high), "clip_value_min and clip_value_max must be either of the same shape as ",
          "input, or a scalar. input shape: ", value.shape(), " clip_value_min shape: ", low.shape(),
          " clip_value_max shape: ", high.shape());
  auto clip = [](auto x, auto low, auto high) { return std::max(std::min(x, high), low); };
  mapInputs(call, elementLoop<kWideReals, 3>(value.dtype(), clip), 3, Shapes::Broadcast);
}

} // namespace

KernelTable binaryMathKernels() {
  static constexpr Kernel kTable[] = {
      binary<kWideNumbers>("AddV2", add),
      binary<kWideNumbers>("Sub", [](auto x, auto y) { return x - y; }),
      binary<kWideNumbers>("Mul", [](auto x, auto y) { return times(x, y); }),
      binary<kWideNumbers>("Div", divide),
      binary<kInexact>("RealDiv", divide),
      binary<kDivisible>("TruncateDiv", truncateDiv),
      binary<kDivisible>("FloorDiv", floorDiv),
      binary<kWideReals>("Mod", truncateMod),
      binary<kWideReals>("TruncateMod", truncateMod),
      binary<kWideReals>("FloorMod", floorMod),
      binary<kInexact | kIndices>("Pow", power),
      binary<kWideReals>("Maximum", [](auto x, auto y) { return maximum(x, y); }),
      binary<kWideReals>("Minimum", [](auto x, auto y) { return minimum(x, y); }),
      binary<kWideNumbers>("SquaredDifference",
                           [](auto x, auto y) { return times(x - y, conjugate(x - y)); }),
      binary<kInexact>("DivNoNan", divNoNan),
      binary<kInexact>("MulNoNan", []<class T>(T x, T y) { return y == T(0) ? T(0) : times(x, y); }),
      binary<kInexact>("Xdivy", []<class T>(T x, T y) { return x == T(0) ? T(0) : x / y; }),
      binary<kInexact>("Xlogy", []<class T>(T x, T y) { return x == T(0) ? T(0) : x * std::log(y); }),
      binary<kInexact>("Xlog1py", xlog1py),
      binary<kFloats>("Atan2", [](auto y, auto x) { return std::atan2(y, x); }),
      binary<kFloats>("NextAfter", [](auto x, auto y) { return std::nextafter(x, y); }),
      binary<kFloats>("Complex", [](auto x, auto y) { return std::complex(x, y); }),
      widening<kWideNumbers, biasAdd>("BiasAdd"),
      widening<kWideNumbers, biasAdd>("BiasAddV1"),
      widening<kWideReals, clipByValue>("ClipByValue"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
