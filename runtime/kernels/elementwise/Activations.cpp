// Activation functions, and the ops that TensorFlow's gradients of elementwise ops are made of.
#include "Elementwise.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

constexpr double kSeluScale = 1.0507009873554804934193349852946;
constexpr double kSeluScaledAlpha = 1.7580993408473768599402175208123;

void leakyRelu(KernelCall& call) {
  auto leak = [](auto x, auto alpha) { return x > 0 ? x : x * alpha; };
  mapInputsAndAttribute(call, elementLoop<kFloats, 2>(call.input(0).dtype(), leak), 1, "alpha");
}

void leakyReluGrad(KernelCall& call) {
  auto leak = [](auto dy, auto x, auto alpha) { return x > 0 ? dy : dy * alpha; };
  mapInputsAndAttribute(call, elementLoop<kFloats, 3>(call.input(0).dtype(), leak), 2, "alpha");
}

/// The gradient of an activation, from the incoming gradient and the activation's input or output.
template <TypeSet Types, class Function>
constexpr Kernel activationGradient(std::string_view op, Function function) {
  return binary<Types, Shapes::Same>(op, function);
}

/// The gradient of a function, from its output and the incoming gradient.
template <class Function>
constexpr Kernel outputGradient(std::string_view op, Function function) {
  return binary<kInexact, Shapes::SameSize>(op, function);
}

constexpr auto reciprocalGrad = []<class T>(T y, T dy) { return dy == T(0) ? T(0) : -conjugate(y * y) * dy; };

constexpr auto rsqrtGrad = []<class T>(T y, T dy) {
  return dy == T(0) ? T(0) : T(-0.5) * (dy * conjugate(y)) * conjugate(y * y);
};

} // namespace

KernelTable activationKernels() {
  static constexpr Kernel kTable[] = {
      unary<kWideReals>("Relu", []<class T>(T x) { return x <= 0 ? 0 : x; }),
      unary<kWideReals>("Relu6", []<class T>(T x) { return x <= 0 ? 0 : std::min<T>(x, 6); }),
      widening<kFloats, leakyRelu>("LeakyRelu"),
      unary<kFloats>("Elu", [](auto x) { return x < 0 ? std::expm1(x) : x; }),
      unary<kFloats>(
          "Selu",
          []<class T>(T x) { return x < 0 ? T(kSeluScaledAlpha) * std::expm1(x) : T(kSeluScale) * x; }),
      unary<kFloats>("Softplus", [](auto x) { return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x))); }),
      unary<kFloats>("Softsign", [](auto x) { return x / (std::abs(x) + 1); }),
      activationGradient<kWideReals>("ReluGrad", []<class T>(T dy, T x) { return dy * T(x > 0); }),
      activationGradient<kWideReals>("Relu6Grad", []<class T>(T dy, T x) { return dy * T(x > 0 && x < 6); }),
      widening<kFloats, leakyReluGrad>("LeakyReluGrad"),
      activationGradient<kFloats>("EluGrad", [](auto dy, auto y) { return y < 0 ? (y + 1) * dy : dy; }),
      activationGradient<kFloats>(
          "SeluGrad",
          []<class T>(T dy, T y) { return dy * (y < 0 ? y + T(kSeluScaledAlpha) : T(kSeluScale)); }),
      activationGradient<kFloats>("SoftplusGrad", [](auto dy, auto x) { return dy / (std::exp(-x) + 1); }),
      activationGradient<kFloats>(
          "SoftsignGrad", [](auto dy, auto x) { return dy / ((std::abs(x) + 1) * (std::abs(x) + 1)); }),
      outputGradient("TanhGrad", []<class T>(T y, T dy) { return dy * (T(1) - y * y); }),
      outputGradient("SigmoidGrad", []<class T>(T y, T dy) { return dy * (y * (T(1) - y)); }),
      outputGradient("InvGrad", reciprocalGrad),
      outputGradient("ReciprocalGrad", reciprocalGrad),
      outputGradient("SqrtGrad",
                     []<class T>(T y, T dy) { return dy == T(0) ? T(0) : T(0.5) * dy / conjugate(y); }),
      outputGradient("RsqrtGrad", rsqrtGrad),
  };
  return kTable;
}

} // namespace tensorspool::runtime
