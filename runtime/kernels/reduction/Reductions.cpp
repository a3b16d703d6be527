#include "Reduce.h"
#include "elementwise/Arithmetic.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

struct Reduction {
  explicit Reduction(const KernelCall& call) {
    const Tensor& input = call.input(0);
    Integers indices(call.input(1));
    for (int64_t index = 0; index < indices.size(); ++index) {
      int64_t axis = indices[index];
      require(axis >= -input.rank() && axis < input.rank(), "Invalid reduction dimension (", axis,
              " for input with ", input.rank(), " dimension(s)");
      axis += axis < 0 ? input.rank() : 0;
      require(!(axes >> axis & 1), "Invalid reduction arguments: Axes contains duplicate dimension: ", axis);
      axes |= 1U << axis;
      count *= input.dim(axis);
    }
    bool keepDims = call.attribute<bool>("keep_dims");
    for (int axis = 0; axis < input.rank(); ++axis)
      if (keepDims || !(axes >> axis & 1))
        shape.append(axes >> axis & 1 ? 1 : input.dim(axis));
  }

  uint32_t axes = 0;
  int64_t count = 1; ///< Of the elements that go into each result.
  Shape shape;
};

template <Reducer R>
void reduce(KernelCall& call) {
  Reduction reduction(call);
  Tensor& result = call.setOutput(0, reduceAxes(R, call.input(0), reduction.axes, reduction.shape));
  if (reduction.count == 0 && result.dtype() == DType::Int32 &&
      (R == Reducer::Maximum || R == Reducer::Minimum))
    std::ranges::fill(result.elements<int32_t>(),
                      R == Reducer::Maximum ? lowestOf<int32_t>(call) : highestOf<int32_t>(call));
}

void mean(KernelCall& call) {
  Reduction reduction(call);
  const Tensor& input = call.input(0);
  Tensor wide = input.dtype() == DType::Int32 ? convert(input, DType::Int64) : Tensor();
  Tensor sum = reduceAxes(Reducer::Sum, wide.hasValue() ? wide : input, reduction.axes, reduction.shape);
  if (reduction.count > 0 || isFloating(sum.dtype()))
    dispatch<kWideNumbers>(sum.dtype(), [&]<class T>() {
      auto count = static_cast<decltype(std::real(T{}))>(reduction.count);
      for (T& value : sum.elements<T>())
        if constexpr (std::is_integral_v<T>)
          value /= static_cast<T>(reduction.count);
        else
          value /= count;
    });
  call.setOutput(0, convert(std::move(sum), input.dtype()));
}

Tensor squaredMagnitudes(Tensor values) {
  values.makeWritable();
  dispatch<kWideNumbers>(values.dtype(), [&]<class T>() {
    for (T& value : values.elements<T>())
      value = times(value, conjugate(value));
  });
  return values;
}

void euclideanNorm(KernelCall& call) {
  Reduction reduction(call);
  Tensor sum = reduceAxes(Reducer::Sum, squaredMagnitudes(call.take(0)), reduction.axes, reduction.shape);
  DType dtype = sum.dtype();
  sum = convert(std::move(sum), DType::Float64);
  for (double& value : sum.elements<double>())
    value = std::sqrt(value);
  call.setOutput(0, convert(std::move(sum), dtype));
}

void l2Loss(KernelCall& call) {
  Tensor& sum = call.setOutput(0, reduceAxes(Reducer::Sum, squaredMagnitudes(call.take(0)), ~0U, {}));
  dispatch<kFloats>(sum.dtype(), [&]<class T>() { *sum.data<T>() /= 2; });
}

void biasAddGrad(KernelCall& call) {
  const Tensor& gradient = call.input(0);
  require(gradient.rank() >= 2, "Input tensor must be at least 2D: ", gradient.shape());
  int channel = hasChannelsLast(call.attributes()) ? gradient.rank() - 1 : 1;
  call.setOutput(0, reduceAxes(Reducer::Sum, gradient, ~(1U << channel), {gradient.dim(channel)}));
}

/// The first position of the best value. As in TensorFlow, it is 0 unless something beats `best`, the
/// worst finite number, which NaN never does.
template <bool Greatest, class T>
int64_t bestPosition(const T* values, int64_t length, int64_t stride, T best) {
  if constexpr (std::is_floating_point_v<T>) {
    if (stride == 1 && length >= 32) {
      constexpr Reducer reducer = Greatest ? Reducer::Maximum : Reducer::Minimum;
      T extreme = vectorised<T>([&] { return reduceRow<reducer>(values, length); });
      if (Greatest ? extreme > best : extreme < best)
        return std::find(values, values + length, extreme) - values;
    }
  }
  int64_t position = 0;
  for (int64_t index = 0; index < length; ++index)
    if (T value = values[index * stride]; Greatest ? value > best : value < best) {
      best = value;
      position = index;
    }
  return position;
}

template <bool Greatest>
void argExtremum(KernelCall& call) {
  const Tensor& input = call.input(0);
  int64_t given = scalarIn(call.input(1), "dim"), rank = input.rank();
  require(given >= -rank && given < rank, "Expected dimension in the range [", -rank, ", ", rank,
          "), but got ", given);
  int axis = static_cast<int>(given < 0 ? given + rank : given);
  int64_t length = input.dim(axis), inner = sizeFromAxis(input.shape(), axis + 1);
  require(length > 0, "Reduction axis ", given, " is empty in shape ", input.shape());
  Tensor positions(DType::Int64, input.shape().slice(0, axis).append(input.shape().from(axis + 1)));
  dispatch<kWideReals | kBool>(input.dtype(), [&]<class T>() {
    T worst = Greatest ? lowestOf<T>(call) : highestOf<T>(call);
    parallelFor(positions.size(), length, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const T* values = input.data<T>() + index / inner * length * inner + index % inner;
        positions.data<int64_t>()[index] = bestPosition<Greatest>(values, length, inner, worst);
      }
    });
  });
  call.setOutput(0, convert(std::move(positions), call.outputType(0)));
}

} // namespace

KernelTable reductionKernels() {
  static constexpr Kernel kTable[] = {
      widening<kWideNumbers, reduce<Reducer::Sum>>("Sum"),
      widening<kWideNumbers, reduce<Reducer::Product>>("Prod"),
      widening<kWideReals, reduce<Reducer::Maximum>>("Max"),
      widening<kWideReals, reduce<Reducer::Minimum>>("Min"),
      {"All", reduce<Reducer::Minimum>},
      {"Any", reduce<Reducer::Maximum>},
      widening<kWideNumbers, mean>("Mean"),
      widening<kWideNumbers, euclideanNorm>("EuclideanNorm"),
      widening<kFloats, l2Loss>("L2Loss"),
      widening<kWideNumbers, biasAddGrad>("BiasAddGrad"),
      widening<kWideReals | kBool, argExtremum<true>>("ArgMax"),
      widening<kWideReals | kBool, argExtremum<false>>("ArgMin"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
