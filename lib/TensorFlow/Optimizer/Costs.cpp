#include "Costs.h"

#include <cmath>
#include <set>

namespace tensorspool::optimizer {

using runtime::DType;

namespace {

/// What TensorFlow's executor spends on a node, apart from its arithmetic.
constexpr double kOp = 1.2e-6, kPlumbing = 0.3e-6, kLaunch = 6e-6;
/// What compiled code spends on an op that TensorFlow runs for it, on being called, and on each tensor.
constexpr double kHostedOp = 10e-6, kHostedEffect = 25e-6, kCall = 20e-6, kTensor = 0.4e-6;
/// A copy to or from an accelerator.
constexpr double kCopy = 15e-6, kCopiedByte = 0.12e-9;
/// Arithmetic on a CPU, for a multiplication with its addition, and for an element.
constexpr double kProduct = 0.025e-9, kElement = 0.3e-9;
constexpr double kAcceleratorSpeed = 50;
/// The share of its arithmetic's time that an op takes in compiled code.
constexpr double kFused = 0.6, kKernel = 1.1;
/// Of a product or a convolution, whose weights are packed once and whose threads stay awake.
constexpr double kMultiplying = 0.7;
/// Beyond so many elements, only elementwise ops gain from fusion.
constexpr double kCachedSize = 1 << 18;
constexpr double kCompilingPart = 10e-3, kCompilingOp = 0.25e-3;

/// What to assume where the graph does not say.
constexpr double kSteps = 50, kDimension = 32, kSize = 256;

constexpr double kLargeWork = 50e-6;
constexpr double kLeastSaving = 5e-6, kLeastShare = 0.12, kLeastShareOfGraph = 0.03;

bool isHostedEffect(const Dataflow::Node& node) {
  return node.isStateful && (node.role == Role::Hosted || node.traits->is(Op::MutexLock));
}

} // namespace

Estimate& Estimate::operator+=(const Estimate& other) {
  tensorflow += other.tensorflow;
  compiled += other.compiled;
  compiling += other.compiling;
  ops += other.ops;
  return *this;
}

Costs::Costs(const Job& job) : job_(job) {
  for (int node = 0; node < job.size(); ++node)
    if (const Policy::Argument* argument = job.argumentAt(node))
      for (auto [symbol, size] : llvm::zip(job.symbolicShape({node, 0}), argument->shape))
        if (symbol < -1)
          dimensions_[symbol] = size;
  for (int node = 0; node < job.size(); ++node)
    whole_ += nodes_.emplace_back(once(node)).tensorflow * stepsOf(job[node].loop);
}

double Costs::dimension(Port port, int fromLast) const {
  const runtime::Shape& shape = job_.symbolicShape(port);
  if (fromLast >= shape.rank())
    return 1;
  int64_t size = shape[shape.rank() - 1 - fromLast];
  size = size < -1 ? dimensions_.lookup_or(size, -1) : size;
  return size < 0 ? kDimension : static_cast<double>(std::max<int64_t>(size, 1));
}

double Costs::sizeOf(Port port) const {
  if (port.index == Port::kControl)
    return 0;
  const runtime::Shape& shape = job_.symbolicShape(port);
  double size = shape.hasRank() ? 1 : kSize;
  for (int axis = 0; axis < shape.rank(); ++axis)
    size *= dimension(port, axis);
  return size;
}

std::optional<double> Costs::convolutionWork(int index) const {
  const Dataflow::Node& node = job_[index];
  auto work = [&](Port filter, Port output) {
    return sizeOf(output) * std::max(kProduct * sizeOf(filter) / dimension(output, 0), 4 * kElement);
  };
  Port result{index, 0};
  switch (node.traits->op) {
  case Op::Conv2D:
  case Op::Conv3D:
  case Op::DepthwiseConv2dNative:
    return work(node.inputs[1], result);
  case Op::Conv2DBackpropInput:
  case Op::Conv3DBackpropInputV2:
  case Op::DepthwiseConv2dNativeBackpropInput:
    return work(node.inputs[1], node.inputs[2]);
  case Op::Conv2DBackpropFilter:
  case Op::Conv3DBackpropFilterV2:
  case Op::DepthwiseConv2dNativeBackpropFilter:
    return work(result, node.inputs[2]);
  default:
    return std::nullopt;
  }
}

double Costs::workOf(int index) const {
  const Dataflow::Node& node = job_[index];
  const OpTraits& traits = *node.traits;
  if (node.passesOn() || node.role == Role::Constant || node.inputs.empty() || traits.cost == Cost::Free ||
      traits.is(Trait::ReadsOnlyShape) || traits.is(Family::List) || traits.is(Family::Array) ||
      traits.is(Op::ReadVariableOp) || node.op == "_Retval")
    return 0;
  Port result{index, node.dtypes.empty() ? Port::kControl : 0};
  if (std::optional<double> work = convolutionWork(index))
    return *work;
  double largest = sizeOf(result);
  if (!traits.is(Trait::Indexes))
    for (Port input : node.inputs)
      largest = std::max(largest, sizeOf(input));
  if (traits.is(Family::Matrix))
    return 4 * kProduct * largest * dimension(node.inputs[0], 0);
  if (traits.is(Family::Product) && node.inputs.size() > 1 && node.inputs[1].index != Port::kControl) {
    double batch =
        traits.cost == Cost::Product ? sizeOf(result) / dimension(result, 0) / dimension(result, 1) : 1;
    double products = std::sqrt(sizeOf(node.inputs[0]) * sizeOf(node.inputs[1]) * sizeOf(result) / batch);
    return std::max(kProduct * products, kElement * largest);
  }
  return kElement * largest * (traits.is(Trait::Cheap) || traits.is(Trait::Moves) ? 1 : 2);
}

double Costs::shareOf(int index) const {
  const Dataflow::Node& node = job_[index];
  if (node.traits->is(Family::Product) || convolutionWork(index))
    return llvm::is_contained({DType::Float32, DType::Float64}, node.dtypes[0]) ? kMultiplying : kKernel;
  if (node.traits->cost != Cost::Result && node.traits->cost != Cost::Operand)
    return kKernel;
  Port operand = node.inputs[0], result{index, 0};
  if (node.traits->is(Family::Elementwise) || std::max(sizeOf(operand), sizeOf(result)) <= kCachedSize)
    return kFused;
  return kKernel;
}

Estimate Costs::once(int index) const {
  const Dataflow::Node& node = job_[index];
  if (node.passesOn() || node.role == Role::Constant)
    return {.tensorflow = kPlumbing};
  double work = workOf(index);
  return {.tensorflow = job_.isOnCpu(index) ? kOp + work : std::max(kLaunch, work / kAcceleratorSpeed),
          .compiled = isHostedEffect(node)        ? kHostedEffect
                      : node.role == Role::Hosted ? kHostedOp + work
                                                  : work * shareOf(index),
          .compiling = kCompilingOp,
          .ops = 1};
}

double Costs::stepsOf(int loop, int outer) const {
  return std::pow(kSteps, job_.flow.loops[loop].depth - job_.flow.loops[outer].depth);
}

Estimate Costs::of(const Part& part) const {
  Estimate total{.compiled = kCall, .compiling = kCompilingPart};
  llvm::DenseSet<int> members(llvm::from_range, part.nodes);
  std::set<std::pair<Port, bool>> crossing;
  // Around an effect of TensorFlow's, compiled code hands its variables back and reads them again.
  bool sharesVariables = llvm::any_of(part.nodes, [&](int node) { return isHostedEffect(job_[node]); });
  for (int node : part.nodes) {
    Estimate own = nodes_[node];
    auto isHandle = [&](Port input) { return job_.flow.dtypeOf(input) == DType::Resource; };
    if (sharesVariables && job_[node].role == Role::Compiled && llvm::any_of(job_[node].inputs, isHandle))
      own.compiled += kHostedOp;
    double steps = stepsOf(job_[node].loop, part.loop);
    own.tensorflow *= steps;
    own.compiled *= steps;
    total += own;
    for (Port input : job_[node].inputs)
      if (!members.contains(input.node) && job_[input.node].role != Role::Constant)
        crossing.emplace(input, !job_.isOnCpu(input.node));
    for (auto [user, position] : job_[node].users)
      if (!members.contains(user))
        crossing.emplace(job_[user].inputs[position], !job_.isOnCpu(user));
  }
  for (auto [port, isCopied] : crossing)
    if (port.index != Port::kControl)
      total.compiled += isCopied ? kCopy + kCopiedByte * sizeOf(port) * sizeof(float) : kTensor;
  return total;
}

bool Costs::isLarge(int node) const {
  return nodes_[node].compiled > kLargeWork && nodes_[node].saving() < 0;
}

bool Costs::gains(const Part& part) const {
  Estimate estimate = of(part);
  return estimate.saving() >= std::max(kLeastSaving, kLeastShare * estimate.tensorflow) &&
         (part.hasLoop || estimate.saving() * stepsOf(part.loop) >= kLeastShareOfGraph * whole_);
}

} // namespace tensorspool::optimizer
