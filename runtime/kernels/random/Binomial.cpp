#include "Draws.h"
#include "elementwise/Arithmetic.h"
#include "tensorspool/runtime/Threads.h"

namespace tensorspool::runtime {
namespace {

/// The blocks that TensorFlow sets aside for a sample by waiting times.
constexpr uint64_t kBlocksForWaiting = 42;

/// Counts the geometric waits for a success that fit in the trials. For few successes.
double byWaitingTimes(double trials, double chance, Draws draws) {
  double logOfFailure = std::log1p(-chance), waited = 0;
  for (int successes = 0;; ++successes) {
    waited += std::ceil(std::log(draws.uniform()) / logOfFailure);
    if (waited > trials)
      return successes;
  }
}

/// What Stirling's formula lacks of log k!.
double stirlingError(double k) {
  static const auto small = [] {
    std::array<double, 10> errors{};
    for (int whole = 0; whole < 10; ++whole)
      errors[whole] = std::lgamma(whole + 1.0) - (whole + 0.5) * std::log(whole + 1.0) + (whole + 1) -
                      0.5 * std::log(2 * std::numbers::pi);
    return errors;
  }();
  if (k <= 9)
    return small[static_cast<int>(std::max(k, 0.0))];
  double square = (k + 1) * (k + 1);
  return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / square) / square) / (k + 1);
}

/// Hörmann's transformed rejection with a squeeze (1993), in the paper's letters.
double byRejection(double n, double p, Draws draws) {
  double spread = std::sqrt(n * p * (1 - p)), b = 1.15 + 2.53 * spread, a = -0.0873 + 0.0248 * b + 0.01 * p;
  double odds = p / (1 - p), mode = std::floor((n + 1) * p);
  while (true) {
    double u = draws.uniform() - 0.5, v = draws.uniform(), margin = 0.5 - std::abs(u);
    double k = std::floor((2 * a / margin + b) * u + (n * p + 0.5));
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b)
      return k;
    if (k < 0 || k > n)
      continue;
    double logRatioToMode = (mode + 0.5) * std::log((mode + 1) / (odds * (n - mode + 1))) +
                            (n + 1) * std::log((n - mode + 1) / (n - k + 1)) +
                            (k + 0.5) * std::log(odds * (n - k + 1) / (k + 1)) + stirlingError(mode) +
                            stirlingError(n - mode) - stirlingError(k) - stirlingError(n - k);
    if (std::log(v * ((2.83 + 5.1 / b) * spread) / (a / (margin * margin) + b)) <= logRatioToMode)
      return k;
  }
}

/// The method is chosen in the parameters' own precision.
template <class T>
double binomialSample(T count, T chance, Philox generator, uint64_t index) {
  if (count <= 0 || chance <= 0)
    return 0;
  if (chance >= 1)
    return count;
  if (std::isnan(static_cast<double>(chance * count)))
    return NAN;
  T rarer = chance <= T(0.5) ? chance : T(1 - chance), expected = count * rarer;
  double rare = expected >= 10
                    ? byRejection(count, rarer, Draws(generator.skipped(index * kBlocksPerSample)))
                    : byWaitingTimes(count, rarer, Draws(generator.skipped(index * kBlocksForWaiting)));
  return chance <= T(0.5) ? rare : static_cast<double>(count) - rare;
}

} // namespace

void fillBinomial(Tensor& samples, Philox generator, const Tensor& counts, const Tensor& chances) {
  if (samples.size() == 0)
    return;
  require(counts.dtype() == chances.dtype(), "counts and probs must be of one type");
  Tensor wide(DType::Float64, samples.shape());
  int64_t batch = counts.size(), each = samples.size() / batch;
  dispatch<kFloats | typeSet(DType::Float16)>(counts.dtype(), [&]<class T>() {
    parallelFor(samples.size(), 300, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index)
        wide.data<double>()[index % each * batch + index / each] =
            binomialSample(counts.data<T>()[index / each], chances.data<T>()[index / each], generator, index);
    });
  });
  samples = convert(std::move(wide), samples.dtype());
}

} // namespace tensorspool::runtime
