// The ResourceApply ops: one step of an optimizer on a variable and its slots. Each ResourceSparseApply op
// follows the same rule, on the rows that it names.
#include "VariableInputs.h"
#include "common/Compute.h"

#include <array>
#include <cmath>

namespace tensorspool::runtime {
namespace {

/// The rows that a sparse op updates, which follow its gradient. Null for a dense op.
const Tensor* rowsOf(const KernelCall& call, int gradientIndex) {
  bool isSparse = gradientIndex + 1 < call.inputCount() && isInteger(call.input(gradientIndex + 1).dtype());
  return isSparse ? &call.input(gradientIndex + 1) : nullptr;
}

void checkRows(const Tensor& rows, const Shape& gradient, const Shape& variable) {
  require(variable.rank() > 0, "var must be at least 1 dimensional");
  require(rows.rank() == 1, "indices must be one-dimensional");
  require(gradient.rank() > 0 && gradient.from(1) == variable.from(1),
          "var and grad must match in all but the first dimension: ", variable, " vs. ", gradient);
  require(gradient[0] == rows.size(), "grad must be the same size as indices in the first dimension.");
  Integers indices(rows);
  for (int64_t at = 0; at < indices.size(); ++at)
    require(isIndexInto(indices[at], variable[0]), "Index ", indices[at], " at offset ", at,
            " in indices is out of range");
}

/// Runs `rule(gradient, scalars, variable, slots...)` on each element. The first `Count` inputs are
/// variables; of the others, one is the gradient and the rest, apart from its rows, are the scalars.
template <int Count, class Rule>
void applyRule(KernelCall& call, int gradientIndex, Rule rule) {
  const Tensor &gradient = call.input(gradientIndex), *rows = rowsOf(call, gradientIndex);
  Shape shape = rows ? shapeOfVariable(call.input(0)) : gradient.shape();
  if (rows)
    checkRows(*rows, gradient.shape(), shape);
  if (isUpdatedOnHost(call, rows ? Change::AddToPart : Change::Add, Count))
    return;
  for (int index = 0; index < Count; ++index) {
    const Shape& found = valueOfVariable(call.input(index), gradient.dtype()).shape();
    require(found == shape, "var and ", rows ? "its slots" : "grad", " do not have the same shape", found,
            " ", shape);
  }
  dispatch<kFloats>(gradient.dtype(), [&]<class T>() {
    std::array<T, 8> scalars{};
    size_t count = 0;
    for (int index = Count; index < call.inputCount() && count < scalars.size(); ++index)
      if (index != gradientIndex && !(rows && index == gradientIndex + 1))
        scalars[count++] =
            static_cast<T>(realScalarIn(call.input(index), "Each of the optimizer's parameters"));
    std::array<T*, Count> variables;
    for (int index = 0; index < Count; ++index)
      variables[index] = valueToUpdate(call.input(index), gradient.dtype(), shape).template data<T>();
    int64_t width = sizeFromAxis(shape, rows ? 1 : 0);
    for (int64_t at = 0; at < (rows ? rows->size() : 1); ++at)
      std::apply(
          [&, first = rows ? rows->integer(at) * width : 0,
           from = gradient.data<T>() + at * width](auto*... values) {
            for (int64_t index = 0; index < width; ++index)
              rule(from[index], scalars, values[first + index]...);
          },
          variables);
  });
}

/// For the rules that TensorFlow checks, whose rate and two penalties are inputs that follow each other.
void checkPenalties(const KernelCall& call, int first, bool mayStandStill = false) {
  double rate = realScalarIn(call.input(first), "lr");
  require(rate > 0 || (mayStandStill && rate == 0), "lr is not a positive scalar");
  require(realScalarIn(call.input(first + 1), "l1") >= 0,
          "l1 regularization strength is not a non-negative scalar");
  require(realScalarIn(call.input(first + 2), "l2") >= 0,
          "l2 regularization strength is not a non-negative scalar");
}

template <class T>
T signOf(T value) {
  return std::isnan(value) ? value : static_cast<T>((value > 0) - (value < 0));
}

/// Nearer to zero by `amount`, but not past it.
template <class T>
T shrunk(T value, T amount) {
  return amount > 0 ? signOf(value) * std::max<T>(std::abs(value) - amount, 0) : value;
}

void gradientDescent(KernelCall& call) {
  applyRule<1>(call, 2,
               [](auto gradient, const auto& scalars, auto& value) { value -= gradient * scalars[0]; });
}

void momentum(KernelCall& call) {
  bool nesterov = call.attribute<bool>("use_nesterov");
  applyRule<2>(call, 3, [=](auto gradient, const auto& scalars, auto& value, auto& sum) {
    auto rate = scalars[0], momentum = scalars[1];
    sum = sum * momentum + gradient;
    value -= nesterov ? gradient * rate + sum * momentum * rate : sum * rate;
  });
}

void kerasMomentum(KernelCall& call) {
  bool nesterov = call.attribute<bool>("use_nesterov");
  applyRule<2>(call, 3, [=](auto gradient, const auto& scalars, auto& value, auto& velocity) {
    auto rate = scalars[0], momentum = scalars[1];
    velocity = velocity * momentum - gradient * rate;
    value += nesterov ? velocity * momentum - gradient * rate : velocity;
  });
}

/// The first version has no epsilon, which then reads as zero.
void adagrad(KernelCall& call) {
  bool updatesSlots = call.attribute<bool>("update_slots");
  applyRule<2>(call, call.inputCount() - (isInteger(call.input(call.inputCount() - 1).dtype()) ? 2 : 1),
               [=](auto gradient, const auto& scalars, auto& value, auto& squares) {
                 auto rate = scalars[0], epsilon = scalars[1];
                 squares += updatesSlots ? gradient * gradient : 0;
                 value -= gradient * rate / (std::sqrt(squares) + epsilon);
               });
}

void adadelta(KernelCall& call) {
  applyRule<3>(call, 6, [](auto gradient, const auto& scalars, auto& value, auto& squares, auto& steps) {
    auto rate = scalars[0], decay = scalars[1], epsilon = scalars[2];
    squares = squares * decay + gradient * gradient * (1 - decay);
    auto step = std::sqrt(steps + epsilon) / std::sqrt(squares + epsilon) * gradient;
    value -= step * rate;
    steps = steps * decay + step * step * (1 - decay);
  });
}

void adam(KernelCall& call) {
  bool nesterov = call.attribute<bool>("use_nesterov");
  applyRule<3>(call, 9, [=](auto gradient, const auto& scalars, auto& value, auto& mean, auto& squares) {
    auto rate = scalars[2] * std::sqrt(1 - scalars[1]) / (1 - scalars[0]);
    auto beta1 = scalars[3], beta2 = scalars[4], epsilon = scalars[5];
    mean += (gradient - mean) * (1 - beta1);
    squares += (gradient * gradient - squares) * (1 - beta2);
    value -=
        (nesterov ? gradient * (1 - beta1) + beta1 * mean : mean) * rate / (std::sqrt(squares) + epsilon);
  });
}

void amsgrad(KernelCall& call) {
  applyRule<4>(call, 10,
               [](auto gradient, const auto& scalars, auto& value, auto& mean, auto& squares, auto& peak) {
                 auto rate = scalars[2] * std::sqrt(1 - scalars[1]) / (1 - scalars[0]);
                 auto beta1 = scalars[3], beta2 = scalars[4], epsilon = scalars[5];
                 mean += (gradient - mean) * (1 - beta1);
                 squares += (gradient * gradient - squares) * (1 - beta2);
                 peak = std::max(peak, squares);
                 value -= mean * rate / (std::sqrt(peak) + epsilon);
               });
}

void adaMax(KernelCall& call) {
  applyRule<3>(call, 8, [](auto gradient, const auto& scalars, auto& value, auto& mean, auto& peak) {
    auto rate = scalars[1] / (1 - scalars[0]), beta1 = scalars[2], beta2 = scalars[3], epsilon = scalars[4];
    mean += (gradient - mean) * (1 - beta1);
    peak = std::max(beta2 * peak, std::abs(gradient));
    value -= rate * (mean / (peak + epsilon));
  });
}

void rmsProp(KernelCall& call) {
  applyRule<3>(call, 7, [](auto gradient, const auto& scalars, auto& value, auto& squares, auto& velocity) {
    auto rate = scalars[0], decay = scalars[1], momentum = scalars[2], epsilon = scalars[3];
    squares += (gradient * gradient - squares) * (1 - decay);
    velocity = velocity * momentum + gradient * rate / std::sqrt(squares + epsilon);
    value -= velocity;
  });
}

void centeredRmsProp(KernelCall& call) {
  applyRule<4>(
      call, 8,
      [](auto gradient, const auto& scalars, auto& value, auto& mean, auto& squares, auto& velocity) {
        auto rate = scalars[0], decay = scalars[1], momentum = scalars[2], epsilon = scalars[3];
        squares += (gradient * gradient - squares) * (1 - decay);
        mean += (gradient - mean) * (1 - decay);
        velocity = velocity * momentum + gradient * rate / std::sqrt(squares - mean * mean + epsilon);
        value -= velocity;
      });
}

void proximalGradientDescent(KernelCall& call) {
  applyRule<1>(call, 4, [](auto gradient, const auto& scalars, auto& value) {
    auto rate = scalars[0], l1 = scalars[1], l2 = scalars[2];
    value = shrunk(value - gradient * rate, rate * l1) / (1 + l2 * rate);
  });
}

void proximalAdagrad(KernelCall& call) {
  checkPenalties(call, 2);
  applyRule<2>(call, 5, [](auto gradient, const auto& scalars, auto& value, auto& squares) {
    squares += gradient * gradient;
    auto rate = scalars[0] / std::sqrt(squares), l1 = scalars[1], l2 = scalars[2];
    value = shrunk(value - gradient * rate, rate * l1) / (1 + l2 * rate);
  });
}

void dualAveraging(KernelCall& call) {
  applyRule<3>(call, 3, [](auto gradient, const auto& scalars, auto& value, auto& sum, auto& squares) {
    auto rate = scalars[0], l1 = scalars[1], l2 = scalars[2], step = scalars[3];
    sum += gradient;
    squares += gradient * gradient;
    value = -rate * shrunk(sum, step * l1) / (l2 * step * rate + std::sqrt(squares));
  });
}

/// The second version has a shrinkage before its last scalar.
template <bool Shrinks>
void ftrl(KernelCall& call) {
  bool scalesByRate = call.attributes().getOr("multiply_linear_by_lr", false);
  int last = call.inputCount() - 1;
  checkPenalties(call, last - 3 - Shrinks, scalesByRate);
  require(realScalarIn(call.input(last), "lr_power") <= 0, "lr_power is not a non-positive scalar");
  require(!Shrinks || realScalarIn(call.input(last - 1), "l2_shrinkage") >= 0,
          "l2 shrinkage regularization strength is not a non-negative scalar");
  applyRule<3>(call, 3, [=]<class T>(T gradient, const auto& scalars, T& value, T& squares, T& linear) {
    T rate = scalars[0], power = -scalars[3 + Shrinks];
    T scale = scalesByRate ? rate : 1, divisor = scalesByRate ? 1 : rate, l1 = scalars[1] * scale;
    auto raised = [&](T base) { return power == 0.5 ? std::sqrt(base) : std::pow(base, power); };
    T before = raised(squares), after = raised(squares += gradient * gradient);
    linear +=
        (Shrinks ? gradient + 2 * scalars[3] * value : gradient) * scale - (after - before) / divisor * value;
    value = std::abs(linear) > l1 ? -shrunk(linear, l1) / (after / divisor + 2 * scalars[2] * scale) : 0;
  });
}

template <bool IsPower>
void bySign(KernelCall& call) {
  applyRule<2>(call, 6, [](auto gradient, const auto& scalars, auto& value, auto& mean) {
    auto rate = scalars[0], base = scalars[1], decay = scalars[2], beta = scalars[3];
    mean = mean * beta + gradient * (1 - beta);
    auto agreement = decay * signOf(gradient) * signOf(mean);
    value -= rate * (IsPower ? std::exp(base * agreement) : base + agreement) * gradient;
  });
}

template <void (*Run)(KernelCall&)>
constexpr Kernel optimizer(std::string_view op) {
  return {op, onVariable<Run>, acceptsTypes<kFloats>};
}

} // namespace

KernelTable optimizerKernels() {
  static constexpr Kernel kTable[] = {
      optimizer<gradientDescent>("ResourceApplyGradientDescent"),
      optimizer<momentum>("ResourceApplyMomentum"),
      optimizer<kerasMomentum>("ResourceApplyKerasMomentum"),
      optimizer<adagrad>("ResourceApplyAdagrad"),
      optimizer<adagrad>("ResourceApplyAdagradV2"),
      optimizer<adadelta>("ResourceApplyAdadelta"),
      optimizer<adam>("ResourceApplyAdam"),
      optimizer<amsgrad>("ResourceApplyAdamWithAmsgrad"),
      optimizer<adaMax>("ResourceApplyAdaMax"),
      optimizer<rmsProp>("ResourceApplyRMSProp"),
      optimizer<centeredRmsProp>("ResourceApplyCenteredRMSProp"),
      optimizer<proximalGradientDescent>("ResourceApplyProximalGradientDescent"),
      optimizer<proximalAdagrad>("ResourceApplyProximalAdagrad"),
      optimizer<dualAveraging>("ResourceApplyAdagradDA"),
      optimizer<ftrl<false>>("ResourceApplyFtrl"),
      optimizer<ftrl<true>>("ResourceApplyFtrlV2"),
      optimizer<bySign<false>>("ResourceApplyAddSign"),
      optimizer<bySign<true>>("ResourceApplyPowerSign"),
      optimizer<momentum>("ResourceSparseApplyMomentum"),
      optimizer<kerasMomentum>("ResourceSparseApplyKerasMomentum"),
      optimizer<adagrad>("ResourceSparseApplyAdagrad"),
      optimizer<adagrad>("ResourceSparseApplyAdagradV2"),
      optimizer<adadelta>("ResourceSparseApplyAdadelta"),
      optimizer<rmsProp>("ResourceSparseApplyRMSProp"),
      optimizer<centeredRmsProp>("ResourceSparseApplyCenteredRMSProp"),
      optimizer<proximalGradientDescent>("ResourceSparseApplyProximalGradientDescent"),
      optimizer<proximalAdagrad>("ResourceSparseApplyProximalAdagrad"),
      optimizer<dualAveraging>("ResourceSparseApplyAdagradDA"),
      optimizer<ftrl<false>>("ResourceSparseApplyFtrl"),
      optimizer<ftrl<true>>("ResourceSparseApplyFtrlV2"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
