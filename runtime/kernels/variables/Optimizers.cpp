// The ResourceApply ops: one step of an optimizer on a variable and its slots.
#include "Families.h"
#include "VariableInputs.h"
#include "common/Dispatch.h"

#include <array>
#include <cmath>

namespace tensorspool::runtime {
namespace {

/// Runs `rule(gradient, scalars, variable, slots...)` on each element. The first `Count` inputs are
/// variables; of the others, one is the gradient and the rest are the scalars.
template <int Count, class Rule>
void applyRule(KernelCall& call, int gradientIndex, Rule rule) {
  if (isUpdatedOnHost(call, Change::Add, Count))
    return;
  const Tensor& gradient = call.input(gradientIndex);
  for (int index = 0; index < Count; ++index) {
    const Shape& shape = valueOfVariable(call.input(index), gradient.dtype()).shape();
    require(shape == gradient.shape(), "var and grad do not have the same shape", shape, " ",
            gradient.shape());
  }
  dispatch<kFloats>(gradient.dtype(), [&]<class T>() {
    std::array<T, 8> scalars{};
    size_t count = 0;
    for (int index = Count; index < call.inputCount() && count < scalars.size(); ++index)
      if (index != gradientIndex) {
        requireRank(call.input(index), 0, "Each of the optimizer's parameters");
        requireType(call.input(index), gradient.dtype(), "Each of the optimizer's parameters");
        scalars[count++] = *call.input(index).data<T>();
      }
    std::array<T*, Count> variables;
    for (int index = 0; index < Count; ++index)
      variables[index] =
          valueToUpdate(call.input(index), gradient.dtype(), gradient.shape()).template data<T>();
    std::apply(
        [&, size = gradient.size()](auto*... values) {
          for (int64_t index = 0; index < size; ++index)
            rule(gradient.data<T>()[index], scalars, values[index]...);
        },
        variables);
  });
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
  applyRule<2>(call, call.inputCount() - 1,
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
  };
  return kTable;
}

} // namespace tensorspool::runtime
