// The ResourceApply ops: one step of an optimizer on a variable and its slots. Each ResourceSparseApply op
// follows the same rule, on the rows that it names.
#include "tensorspool/runtime/Optimizers.h"
#include "VariableInputs.h"
#include "common/Compute.h"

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

/// Runs the rule on each element.
template <class Rule>
void applyRule(KernelCall& call) {
  constexpr int kCount = Rule::kVariables;
  const Tensor &gradient = call.input(Rule::kGradient), *rows = rowsOf(call, Rule::kGradient);
  Rule rule{typename Rule::Rule(call.attributes())};
  optimizers::Scalars<double> given{};
  size_t count = 0;
  for (int index = kCount; index < call.inputCount() && count < given.size(); ++index)
    if (index != Rule::kGradient && !(rows && index == Rule::kGradient + 1))
      given[count++] = realScalarIn(call.input(index), "Each of the optimizer's parameters");
  rule.check(given, [](bool holds, std::string_view message) { require(holds, message); });
  Shape shape = rows ? shapeOfVariable(call.input(0)) : gradient.shape();
  if (rows)
    checkRows(*rows, gradient.shape(), shape);
  if (isUpdatedOnHost(call, rows ? Change::AddToPart : Change::Add, kCount))
    return;
  for (int index = 0; index < kCount; ++index) {
    const Shape& found = valueOfVariable(call.input(index), gradient.dtype()).shape();
    require(found == shape, "var and ", rows ? "its slots" : "grad", " do not have the same shape", found,
            " ", shape);
  }
  dispatch<kFloats>(gradient.dtype(), [&]<class T>() {
    optimizers::Scalars<T> scalars;
    std::ranges::copy(given, scalars.begin());
    std::array<T*, kCount> variables;
    for (int index = 0; index < kCount; ++index)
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

template <class Rule>
constexpr Kernel optimizer(std::string_view op) {
  return {op, onVariable<applyRule<Rule>>, acceptsTypes<kFloats>};
}

} // namespace

KernelTable optimizerKernels() {
  using namespace optimizers;
  static constexpr Kernel kTable[] = {
      optimizer<GradientDescent>("ResourceApplyGradientDescent"),
      optimizer<Momentum>("ResourceApplyMomentum"),
      optimizer<KerasMomentum>("ResourceApplyKerasMomentum"),
      optimizer<Adagrad<false>>("ResourceApplyAdagrad"),
      optimizer<Adagrad<true>>("ResourceApplyAdagradV2"),
      optimizer<Adadelta>("ResourceApplyAdadelta"),
      optimizer<Adam>("ResourceApplyAdam"),
      optimizer<Amsgrad>("ResourceApplyAdamWithAmsgrad"),
      optimizer<AdaMax>("ResourceApplyAdaMax"),
      optimizer<RmsProp>("ResourceApplyRMSProp"),
      optimizer<CenteredRmsProp>("ResourceApplyCenteredRMSProp"),
      optimizer<ProximalGradientDescent>("ResourceApplyProximalGradientDescent"),
      optimizer<ProximalAdagrad>("ResourceApplyProximalAdagrad"),
      optimizer<DualAveraging>("ResourceApplyAdagradDA"),
      optimizer<Ftrl<false>>("ResourceApplyFtrl"),
      optimizer<Ftrl<true>>("ResourceApplyFtrlV2"),
      optimizer<BySign<false>>("ResourceApplyAddSign"),
      optimizer<BySign<true>>("ResourceApplyPowerSign"),
      optimizer<Momentum>("ResourceSparseApplyMomentum"),
      optimizer<KerasMomentum>("ResourceSparseApplyKerasMomentum"),
      optimizer<Adagrad<false>>("ResourceSparseApplyAdagrad"),
      optimizer<Adagrad<true>>("ResourceSparseApplyAdagradV2"),
      optimizer<Adadelta>("ResourceSparseApplyAdadelta"),
      optimizer<RmsProp>("ResourceSparseApplyRMSProp"),
      optimizer<CenteredRmsProp>("ResourceSparseApplyCenteredRMSProp"),
      optimizer<ProximalGradientDescent>("ResourceSparseApplyProximalGradientDescent"),
      optimizer<ProximalAdagrad>("ResourceSparseApplyProximalAdagrad"),
      optimizer<DualAveraging>("ResourceSparseApplyAdagradDA"),
      optimizer<Ftrl<false>>("ResourceSparseApplyFtrl"),
      optimizer<Ftrl<true>>("ResourceSparseApplyFtrlV2"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
