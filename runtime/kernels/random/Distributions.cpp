#include "Distributions.h"

#include "Draws.h"
#include "common/Copy.h"
#include "elementwise/Arithmetic.h"
#include "tensorspool/runtime/Threads.h"

#include <cmath>
#include <numeric>

namespace tensorspool::runtime {
namespace {

/// Calls `convert(words, samples, count)` on chunks of samples that each take a fixed number of words.
template <class T, class Convert>
void fillFromWords(Tensor& samples, Philox generator, int64_t cost, const Convert& convert) {
  constexpr int64_t kBlocks = 64, kChunk = 4 * kBlocks / kWordsFor<T>;
  int64_t size = samples.size();
  parallelFor((size + kChunk - 1) / kChunk, cost * kChunk, [&](int64_t begin, int64_t end) {
    uint32_t words[4 * kBlocks];
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      int64_t count = std::min(kChunk, size - chunk * kChunk);
      generator.skipped(chunk * kBlocks).fill(words, (count * kWordsFor<T> + 3) / 4);
      convert(words, samples.data<T>() + chunk * kChunk, count);
    }
  });
}

/// Marsaglia and Tsang, 2000.
double gammaSample(double alpha, Philox generator) {
  if (!(alpha > 0) || std::isinf(alpha))
    return alpha >= 0 ? alpha : NAN;
  Draws draws(generator);
  if (std::abs(alpha - 1) < std::numeric_limits<double>::epsilon())
    return -std::log(1 - draws.uniform());
  double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3), c = 1.0 / 3 / std::sqrt(d);
  while (true) {
    double x = draws.normal(), root = 1 + c * x;
    if (root <= 0)
      continue;
    double v = root * root * root, u = draws.uniform(), square = x * x;
    if (u < 1 - 0.0331 * square * square || std::log(u) < 0.5 * square + d * (1 - v + std::log(v)))
      return alpha < 1 ? d * v * std::pow(draws.uniform(), 1 / alpha) : d * v;
  }
}

/// Knuth's product of uniforms for small rates, and Hörmann's transformed rejection (1993) for the others.
double poissonSample(double rate, Philox generator) {
  if (std::isnan(rate) || rate == INFINITY)
    return rate;
  Draws draws(generator);
  if (rate < 10) {
    int count = 0;
    double threshold = std::exp(-rate), product = draws.uniform();
    for (; product > threshold; ++count)
      product *= draws.uniform();
    return count;
  }
  double b = 0.931 + 2.53 * std::sqrt(rate), a = -0.059 + 0.02483 * b;
  double scale = 1.1239 + 1.1328 / (b - 3.4);
  while (true) {
    double u = draws.uniform() - 0.5, v = draws.uniform(), margin = 0.5 - std::abs(u);
    double count = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2))
      return count;
    if (count < 0 || (margin < 0.013 && v > margin))
      continue;
    if (std::log(v * scale / (a / (margin * margin) + b)) <=
        count * std::log(rate) - rate - std::lgamma(count + 1))
      return count;
  }
}

/// Gives each sample its own stretch of the generator, with the samples of one parameter next to each other.
void fillByRejection(Tensor& samples, Philox generator, const Tensor& given,
                     double (*sample)(double, Philox)) {
  if (samples.size() == 0)
    return;
  Tensor parameters = convert(given, DType::Float64), wide(DType::Float64, samples.shape());
  int64_t count = parameters.size(), each = samples.size() / count;
  parallelFor(samples.size(), 300, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index)
      wide.data<double>()[index % each * count + index / each] =
          sample(parameters.data<double>()[index / each], generator.skipped(index * kBlocksPerSample));
  });
  samples = convert(std::move(wide), samples.dtype());
}

} // namespace

void fillUniform(Tensor& samples, Philox generator) {
  dispatch<kFloats | kHalves>(samples.dtype(), [&]<class T>() {
    fillFromWords<T>(samples, generator, 2, [](const uint32_t* words, T* out, int64_t count) {
      for (int64_t index = 0; index < count; ++index)
        out[index] = uniformOf<T>(words + index * kWordsFor<T>);
    });
  });
}

void fillIntegers(Tensor& samples, Philox generator, int64_t low, int64_t high) {
  dispatch<kIndices>(samples.dtype(), [&]<class T>() {
    using Bits = std::make_unsigned_t<T>;
    auto span = static_cast<Bits>(high - low);
    fillFromWords<T>(samples, generator, 10, [=](const uint32_t* words, T* out, int64_t count) {
      for (int64_t index = 0; index < count; ++index) {
        Bits bits;
        std::memcpy(&bits, words + index * kWordsFor<T>, sizeof bits);
        out[index] = static_cast<T>(low + bits % span);
      }
    });
  });
}

void fillBits(Tensor& samples, Philox generator) {
  dispatch<kIndices | typeSet(DType::UInt32, DType::UInt64)>(samples.dtype(), [&]<class T>() {
    fillFromWords<T>(samples, generator, 2, [](const uint32_t* words, T* out, int64_t count) {
      std::memcpy(out, words, count * sizeof(T));
    });
  });
}

void fillNormal(Tensor& samples, Philox generator) {
  if (samples.dtype() == DType::Float32)
    return fillFromWords<float>(samples, generator, 6, normalsOf);
  dispatch<kFloats | kHalves>(samples.dtype(), [&]<class T>() {
    fillFromWords<T>(samples, generator, 30, [](const uint32_t* words, T* out, int64_t count) {
      for (int64_t index = 0; index < count; index += 2) {
        auto pair = normalPairOf<Wide<T>>(words + index * kWordsFor<T>);
        out[index] = static_cast<T>(pair[0]);
        if (index + 1 < count)
          out[index + 1] = static_cast<T>(pair[1]);
      }
    });
  });
}

void fillTruncatedNormal(Tensor& samples, Philox generator) {
  dispatch<kFloats | kHalves>(samples.dtype(), [&]<class T>() {
    constexpr int64_t kGroup = 4 / kWordsFor<T>;
    int64_t size = samples.size();
    parallelFor((size + kGroup - 1) / kGroup, 60 * kGroup, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        WordStream stream(generator.skipped(group * kGroup * kBlocksPerSample / 4));
        for (int64_t index = group * kGroup, last = std::min(index + kGroup, size); index < last;) {
          uint32_t words[2 * kWordsFor<T>];
          std::ranges::generate(words, [&] { return stream.next(); });
          for (auto value : normalPairOf<Wide<T>>(words))
            if (std::abs(value) < 2 && index < last)
              samples.data<T>()[index++] = static_cast<T>(value);
        }
      }
    });
  });
}

void fillGamma(Tensor& samples, Philox generator, const Tensor& alphas) {
  fillByRejection(samples, generator, alphas, gammaSample);
}

void fillPoisson(Tensor& samples, Philox generator, const Tensor& rates) {
  fillByRejection(samples, generator, rates, poissonSample);
}

Tensor shuffled(const Tensor& rows, Philox generator) {
  int64_t count = rows.dim(0);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  WordStream stream(generator);
  Tensor result(rows.dtype(), rows.shape());
  RowCopy copy(rows.dtype(), rows.size() / count);
  for (int64_t index = 0; index < count; ++index) {
    std::swap(order[index], order[index + stream.next() % (count - index)]);
    copy(result.data(), index, rows.data(), order[index]);
  }
  return result;
}

} // namespace tensorspool::runtime
