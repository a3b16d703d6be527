// The ResourceApply ops, by the formulas that the kernels have.
#include "Step.h"
#include "tensorspool/runtime/Optimizers.h"

using namespace mlir;

namespace tensorspool::xla {
namespace {

namespace optimizers = runtime::optimizers;

/// A tensor in such a formula, or a whole number that takes the dtype of the tensor that it meets.
class Real {
public:
  Real(int number = 0) : number_(number) {}
  Real(Builder& b, Value value) : b_(&b), value_(value) {}
  Value value() const { return value_; }

  friend Real operator+(const Real& x, const Real& y) { return apply("AddV2", x, y); }
  friend Real operator-(const Real& x, const Real& y) { return apply("Sub", x, y); }
  friend Real operator*(const Real& x, const Real& y) { return apply("Mul", x, y); }
  friend Real operator/(const Real& x, const Real& y) { return apply("RealDiv", x, y); }
  Real operator-() const { return apply("Neg"); }
  Real& operator+=(const Real& other) { return *this = *this + other; }
  Real& operator-=(const Real& other) { return *this = *this - other; }
  Bool operator>(const Real& other) const { return b_->test("Greater", {value_, other.like(*this)}); }
  Bool operator>=(const Real& other) const { return b_->test("GreaterEqual", {value_, other.like(*this)}); }

  friend Real abs(const Real& x) { return x.apply("Abs"); }
  friend Real exp(const Real& x) { return x.apply("Exp"); }
  friend Real sqrt(const Real& x) { return x.apply("Sqrt"); }
  friend Real signOf(const Real& x) { return x.apply("Sign"); }
  friend Real max(const Real& x, const Real& y) { return apply("Maximum", x, y); }
  friend Real raised(const Real& x, const Real& y) { return apply("Pow", x, y); }
  friend Real choose(const Bool& condition, const Real& yes, const Real& no) {
    return {*yes.b_, yes.b_->choose(condition, yes.value_, no.like(yes))};
  }

private:
  Value like(const Real& tensor) const {
    return value_ ? value_ : tensor.b_->number(number_, typeOf(tensor.value_).getElementType());
  }
  Real apply(StringRef name) const { return {*b_, b_->apply(name, value_)}; }
  static Real apply(StringRef name, const Real& x, const Real& y) {
    Builder& b = *(x.b_ ? x.b_ : y.b_);
    return {b, b.apply(name, {x.like(y), y.like(x)})};
  }

  Builder* b_ = nullptr;
  Value value_;
  int number_ = 0;
};

/// `How` is for the variable, which some rules make anew from their slots.
template <class Rule, Result::Kind How = Result::Increment>
Outcome optimize(Step& at) {
  Builder& b = at.b;
  Rule rule{typename Rule::Rule(tf::siteOf(at.op).attributes)};
  Item gradient = at.pinShape(at.in(Rule::kGradient));
  optimizers::Scalars<Real> scalars;
  for (size_t index = Rule::kVariables, count = 0; index < at.operands.size() && count < scalars.size();
       ++index)
    if (index != Rule::kGradient) {
      at.check(at.in(index).rank() == 0, "Each of the optimizer's parameters must be a scalar");
      scalars[count++] = {b, b.convert(at.in(index).data, gradient.dtype)};
    }
  if (isa<FloatType>(gradient.dtype))
    rule.check(scalars, [&](const Bool& holds, StringRef message) { at.check(holds, message); });
  std::array<Real, Rule::kVariables> before;
  for (auto [index, value] : llvm::enumerate(before)) {
    Item variable = at.pinShape(variableIn(at, index));
    at.check(variable.bounds == gradient.bounds && variable.dtype == gradient.dtype,
             "var and grad do not have the same shape");
    value = {b, variable.data};
  }
  std::array<Real, Rule::kVariables> after = before;
  std::apply([&](auto&... values) { rule(Real(b, gradient.data), scalars, values...); }, after);
  for (auto [index, old, changed] : llvm::enumerate(before, after))
    setVariable(at, index, Item::tensor(b.choose(at.hasNoError(), changed.value(), old.value())),
                index == 0 ? How : Result::Increment);
  return Items();
}

} // namespace

void addOptimizerRules(Rules& rules) {
  rules["ResourceApplyAdaMax"] = optimize<optimizers::AdaMax>;
  rules["ResourceApplyAdadelta"] = optimize<optimizers::Adadelta>;
  rules["ResourceApplyAdagrad"] = optimize<optimizers::Adagrad<false>>;
  rules["ResourceApplyAdagradDA"] = optimize<optimizers::DualAveraging, Result::Variable>;
  rules["ResourceApplyAdagradV2"] = optimize<optimizers::Adagrad<true>>;
  rules["ResourceApplyAdam"] = optimize<optimizers::Adam>;
  rules["ResourceApplyAdamWithAmsgrad"] = optimize<optimizers::Amsgrad>;
  rules["ResourceApplyAddSign"] = optimize<optimizers::BySign<false>>;
  rules["ResourceApplyCenteredRMSProp"] = optimize<optimizers::CenteredRmsProp>;
  rules["ResourceApplyFtrl"] = optimize<optimizers::Ftrl<false>, Result::Variable>;
  rules["ResourceApplyFtrlV2"] = optimize<optimizers::Ftrl<true>, Result::Variable>;
  rules["ResourceApplyGradientDescent"] = optimize<optimizers::GradientDescent>;
  rules["ResourceApplyKerasMomentum"] = optimize<optimizers::KerasMomentum>;
  rules["ResourceApplyMomentum"] = optimize<optimizers::Momentum>;
  rules["ResourceApplyPowerSign"] = optimize<optimizers::BySign<true>>;
  rules["ResourceApplyProximalAdagrad"] = optimize<optimizers::ProximalAdagrad>;
  rules["ResourceApplyProximalGradientDescent"] = optimize<optimizers::ProximalGradientDescent>;
  rules["ResourceApplyRMSProp"] = optimize<optimizers::RmsProp>;
}

} // namespace tensorspool::xla
