#include "common/Compute.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

/// A batch of images, in either data format.
class Channels {
public:
  Channels(const KernelCall& call, const Tensor& images) : size_(images.size()) {
    require(images.rank() == 4 || images.rank() == 5, "input must be 4 or 5-dimensional", images.shape());
    int axis = hasChannelsLast(call.attributes()) ? images.rank() - 1 : 1;
    count = images.dim(axis);
    run_ = sizeFromAxis(images.shape(), axis + 1);
    samples = static_cast<double>(sizeOfAxes(images.shape(), 0, axis) * run_);
  }

  /// An input with a number for each channel.
  const float* perChannel(const Tensor& tensor, std::string_view name) const {
    require(tensor.shape() == Shape{count}, name,
            " must have the same number of elements as the channels of x, got ", tensor.shape(), " and ",
            count);
    return numbers<float>(tensor);
  }

  /// Calls `body(element, channel)`.
  template <class Body>
  void forEach(const Body& body) const {
    for (int64_t first = 0; first < size_; first += count * run_) {
      if (run_ == 1)
        for (int64_t channel = 0; channel < count; ++channel)
          body(first + channel, channel);
      else
        for (int64_t channel = 0; channel < count; ++channel)
          for (int64_t i = 0; i < run_; ++i)
            body(first + channel * run_ + i, channel);
    }
  }

  /// The sum of `term(element, channel)` for each channel, times a factor.
  template <class Term>
  std::vector<float> sums(double factor, const Term& term) const {
    std::vector<double> totals(count);
    forEach([&](int64_t element, int64_t channel) { totals[channel] += term(element, channel); });
    for (double& total : totals)
      total *= factor;
    return {totals.begin(), totals.end()};
  }

  std::vector<float> inverseDeviations(const KernelCall& call, const float* variances) const {
    std::vector<float> values(variances, variances + count);
    for (float epsilon = call.attribute<float>("epsilon"); float& value : values)
      value = 1 / std::sqrt(value + epsilon);
    return values;
  }

  float* output(KernelCall& call, int index, const float* values) const {
    return std::copy_n(values, count, numbers<float>(call.output(index, {count}))) - count;
  }

  int64_t count;
  double samples; ///< In each channel.

private:
  int64_t size_, run_;
};

void fusedBatchNorm(KernelCall& call) {
  Channels channels(call, call.input(0));
  const float* x = numbers<float>(call.input(0));
  const float *scale = channels.perChannel(call.input(1), "scale"),
              *offset = channels.perChannel(call.input(2), "offset");
  bool training = call.attribute<bool>("is_training");
  float weight = call.attributes().getOr("exponential_avg_factor", 1.F);
  bool readsEstimates = !training || weight != 1;
  const float* oldMean = readsEstimates ? channels.perChannel(call.input(3), "mean") : nullptr;
  const float* oldVariance = readsEstimates ? channels.perChannel(call.input(4), "variance") : nullptr;

  std::vector<float> mean, variance;
  if (training) {
    mean = channels.sums(1 / channels.samples, [&](int64_t i, int64_t) { return x[i]; });
    variance = channels.sums(1 / channels.samples,
                             [&](int64_t i, int64_t c) { return (x[i] - mean[c]) * (x[i] - mean[c]); });
  } else {
    mean.assign(oldMean, oldMean + channels.count);
    variance.assign(oldVariance, oldVariance + channels.count);
  }
  std::vector<float> inverse = channels.inverseDeviations(call, variance.data());
  float* y = numbers<float>(call.output(0, call.input(0).shape()));
  channels.forEach(
      [&](int64_t i, int64_t c) { y[i] = (x[i] - mean[c]) * (inverse[c] * scale[c]) + offset[c]; });

  float *newMean = channels.output(call, 1, mean.data()),
        *newVariance = channels.output(call, 2, variance.data());
  channels.output(call, 3, mean.data());
  channels.output(call, 4, variance.data());
  if (call.outputCount() > 5)
    call.setOutput(5, Tensor::zeros(DType::Float32, {}));
  for (int64_t c = 0; training && c < channels.count; ++c) {
    newVariance[c] *= static_cast<float>(channels.samples / std::max(1.0, channels.samples - 1));
    if (readsEstimates) {
      newMean[c] = (1 - weight) * oldMean[c] + weight * newMean[c];
      newVariance[c] = (1 - weight) * oldVariance[c] + weight * newVariance[c];
    }
  }
}

void fusedBatchNormGrad(KernelCall& call) {
  const Shape& shape = call.input(1).shape();
  Channels channels(call, call.input(1));
  require(call.input(0).shape() == shape, "x and y_backprop must have same shape, but x has shape ", shape,
          " and y_backprop has shape ", call.input(0).shape());
  const float *dy = numbers<float>(call.input(0)), *x = numbers<float>(call.input(1));
  const float *scale = channels.perChannel(call.input(2), "scale"),
              *mean = channels.perChannel(call.input(3), "reserve_space_1");
  std::vector<float> inverse =
      channels.inverseDeviations(call, channels.perChannel(call.input(4), "reserve_space_2"));
  auto normalised = [&](int64_t i, int64_t c) { return (x[i] - mean[c]) * inverse[c]; };
  std::vector<float> dScale =
      channels.sums(1, [&](int64_t i, int64_t c) { return dy[i] * normalised(i, c); });
  std::vector<float> dOffset = channels.sums(1, [&](int64_t i, int64_t) { return dy[i]; });

  float* dx = numbers<float>(call.output(0, shape));
  bool training = call.attribute<bool>("is_training");
  auto share = static_cast<float>(1 / channels.samples);
  channels.forEach([&](int64_t i, int64_t c) {
    float throughMoments = training ? (dOffset[c] + normalised(i, c) * dScale[c]) * share : 0;
    dx[i] = (dy[i] - throughMoments) * (scale[c] * inverse[c]);
  });
  channels.output(call, 1, dScale.data());
  channels.output(call, 2, dOffset.data());
  call.output(3, {0});
  call.output(4, {0});
}

} // namespace

KernelTable batchNormKernels() {
  static constexpr Kernel kTable[] = {
      widening<kFloat32, fusedBatchNorm>("FusedBatchNorm"),
      widening<kFloat32, fusedBatchNorm>("FusedBatchNormV2"),
      widening<kFloat32, fusedBatchNorm>("FusedBatchNormV3"),
      widening<kFloat32, fusedBatchNormGrad>("FusedBatchNormGrad"),
      widening<kFloat32, fusedBatchNormGrad>("FusedBatchNormGradV2"),
      widening<kFloat32, fusedBatchNormGrad>("FusedBatchNormGradV3"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
