// What each ResourceApply op does to one element of its variable and of its slots. The kernels apply a rule
// to numbers, and the XLA back end to whole tensors, for which it has its own functions of the names below.
//
// An op's first `kVariables` inputs are variables, and input `kGradient` is the gradient. The others are its
// `scalars`, apart from the rows that follow the gradient in the op's sparse version.
#pragma once

#include "tensorspool/runtime/Attributes.h"

#include <array>
#include <cmath>
#include <concepts>

namespace tensorspool::runtime::optimizers {

using std::abs, std::exp, std::max, std::sqrt;

template <std::floating_point T>
T choose(bool condition, T yes, T no) {
  return condition ? yes : no;
}
template <std::floating_point T>
T signOf(T value) {
  return std::isnan(value) ? value : static_cast<T>((value > 0) - (value < 0));
}
template <std::floating_point T>
T raised(T base, T power) {
  return power == 0.5 ? std::sqrt(base) : std::pow(base, power);
}

/// Nearer to zero by `amount`, but not past it.
template <class T>
T shrunk(T value, T amount) {
  return choose(amount > 0, signOf(value) * max(abs(value) - amount, T(0)), value);
}

template <class T>
using Scalars = std::array<T, 8>;

template <int Variables, int Gradient>
struct Rule {
  static constexpr int kVariables = Variables, kGradient = Gradient;
  explicit Rule(const Attributes& attributes)
      : nesterov(attributes.getOr("use_nesterov", false)),
        updatesSlots(attributes.getOr("update_slots", true)),
        scalesByRate(attributes.getOr("multiply_linear_by_lr", false)) {}
  /// Calls `require(holds, message)` for what TensorFlow asks of the scalars.
  void check(const auto& /*scalars*/, const auto& /*require*/) const {}

  bool nesterov, updatesSlots, scalesByRate;
};

struct GradientDescent : Rule<1, 2> {
  void operator()(auto gradient, const auto& scalars, auto& value) const { value -= gradient * scalars[0]; }
};

struct Momentum : Rule<2, 3> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& sum) const {
    auto rate = scalars[0], momentum = scalars[1];
    sum = sum * momentum + gradient;
    value -= nesterov ? gradient * rate + sum * momentum * rate : sum * rate;
  }
};

struct KerasMomentum : Rule<2, 3> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& velocity) const {
    auto rate = scalars[0], momentum = scalars[1];
    velocity = velocity * momentum - gradient * rate;
    value += nesterov ? velocity * momentum - gradient * rate : velocity;
  }
};

template <bool HasEpsilon>
struct Adagrad : Rule<2, 3 + HasEpsilon> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& squares) const {
    if (this->updatesSlots)
      squares += gradient * gradient;
    value -= gradient * scalars[0] / (HasEpsilon ? sqrt(squares) + scalars[1] : sqrt(squares));
  }
};

struct Adadelta : Rule<3, 6> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& squares, auto& steps) const {
    auto rate = scalars[0], decay = scalars[1], epsilon = scalars[2];
    squares = squares * decay + gradient * gradient * (1 - decay);
    auto step = sqrt(steps + epsilon) / sqrt(squares + epsilon) * gradient;
    value -= step * rate;
    steps = steps * decay + step * step * (1 - decay);
  }
};

struct Adam : Rule<3, 9> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& mean, auto& squares) const {
    auto rate = scalars[2] * sqrt(1 - scalars[1]) / (1 - scalars[0]);
    auto beta1 = scalars[3], beta2 = scalars[4], epsilon = scalars[5];
    mean += (gradient - mean) * (1 - beta1);
    squares += (gradient * gradient - squares) * (1 - beta2);
    value -= (nesterov ? gradient * (1 - beta1) + beta1 * mean : mean) * rate / (sqrt(squares) + epsilon);
  }
};

struct Amsgrad : Rule<4, 10> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& mean, auto& squares,
                  auto& peak) const {
    auto rate = scalars[2] * sqrt(1 - scalars[1]) / (1 - scalars[0]);
    auto beta1 = scalars[3], beta2 = scalars[4], epsilon = scalars[5];
    mean += (gradient - mean) * (1 - beta1);
    squares += (gradient * gradient - squares) * (1 - beta2);
    peak = max(peak, squares);
    value -= mean * rate / (sqrt(peak) + epsilon);
  }
};

struct AdaMax : Rule<3, 8> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& mean, auto& peak) const {
    auto rate = scalars[1] / (1 - scalars[0]), beta1 = scalars[2], beta2 = scalars[3], epsilon = scalars[4];
    mean += (gradient - mean) * (1 - beta1);
    peak = max(beta2 * peak, abs(gradient));
    value -= rate * (mean / (peak + epsilon));
  }
};

struct RmsProp : Rule<3, 7> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& squares, auto& velocity) const {
    auto rate = scalars[0], decay = scalars[1], momentum = scalars[2], epsilon = scalars[3];
    squares += (gradient * gradient - squares) * (1 - decay);
    velocity = velocity * momentum + gradient * rate / sqrt(squares + epsilon);
    value -= velocity;
  }
};

struct CenteredRmsProp : Rule<4, 8> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& mean, auto& squares,
                  auto& velocity) const {
    auto rate = scalars[0], decay = scalars[1], momentum = scalars[2], epsilon = scalars[3];
    squares += (gradient * gradient - squares) * (1 - decay);
    mean += (gradient - mean) * (1 - decay);
    velocity = velocity * momentum + gradient * rate / sqrt(squares - mean * mean + epsilon);
    value -= velocity;
  }
};

struct ProximalGradientDescent : Rule<1, 4> {
  void operator()(auto gradient, const auto& scalars, auto& value) const {
    auto rate = scalars[0], l1 = scalars[1], l2 = scalars[2];
    value = shrunk(value - gradient * rate, rate * l1) / (1 + l2 * rate);
  }
};

/// Of a rule whose first scalars are a rate and two penalties.
void checkPenalties(const auto& scalars, const auto& require, bool mayStandStill = false) {
  require(mayStandStill ? scalars[0] >= 0 : scalars[0] > 0, "lr is not a positive scalar");
  require(scalars[1] >= 0, "l1 regularization strength is not a non-negative scalar");
  require(scalars[2] >= 0, "l2 regularization strength is not a non-negative scalar");
}

struct ProximalAdagrad : Rule<2, 5> {
  void check(const auto& scalars, const auto& require) const { checkPenalties(scalars, require); }
  void operator()(auto gradient, const auto& scalars, auto& value, auto& squares) const {
    squares += gradient * gradient;
    auto rate = scalars[0] / sqrt(squares), l1 = scalars[1], l2 = scalars[2];
    value = shrunk(value - gradient * rate, rate * l1) / (1 + l2 * rate);
  }
};

struct DualAveraging : Rule<3, 3> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& sum, auto& squares) const {
    auto rate = scalars[0], l1 = scalars[1], l2 = scalars[2], step = scalars[3];
    sum += gradient;
    squares += gradient * gradient;
    value = -rate * shrunk(sum, step * l1) / (l2 * step * rate + sqrt(squares));
  }
};

/// The second version has a shrinkage before its last scalar.
template <bool Shrinks>
struct Ftrl : Rule<3, 3> {
  void check(const auto& scalars, const auto& require) const {
    checkPenalties(scalars, require, scalesByRate);
    require(-scalars[3 + Shrinks] >= 0, "lr_power is not a non-positive scalar");
    if (Shrinks)
      require(scalars[3] >= 0, "l2 shrinkage regularization strength is not a non-negative scalar");
  }
  template <class T>
  void operator()(T gradient, const auto& scalars, T& value, T& squares, T& linear) const {
    T rate = scalars[0], power = -scalars[3 + Shrinks];
    T scale = scalesByRate ? rate : T(1), divisor = scalesByRate ? T(1) : rate, l1 = scalars[1] * scale;
    T before = raised(squares, power), after = raised(squares += gradient * gradient, power);
    linear +=
        (Shrinks ? gradient + 2 * scalars[3] * value : gradient) * scale - (after - before) / divisor * value;
    value = choose(abs(linear) > l1, -shrunk(linear, l1) / (after / divisor + 2 * scalars[2] * scale), T(0));
  }
};

template <bool IsPower>
struct BySign : Rule<2, 6> {
  void operator()(auto gradient, const auto& scalars, auto& value, auto& mean) const {
    auto rate = scalars[0], base = scalars[1], decay = scalars[2], beta = scalars[3];
    mean = mean * beta + gradient * (1 - beta);
    auto agreement = decay * signOf(gradient) * signOf(mean);
    value -= rate * (IsPower ? exp(base * agreement) : base + agreement) * gradient;
  }
};

} // namespace tensorspool::runtime::optimizers
