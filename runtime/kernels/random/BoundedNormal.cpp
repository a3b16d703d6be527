// Normal distributions cut off at any bounds, by Robert's rejection samplers (1995).
#include "Draws.h"
#include "Shards.h"
#include "common/Compute.h"

namespace tensorspool::runtime {
namespace {

/// TensorFlow's estimates in cycles, which decide how it shares the samples among threads.
template <class T>
constexpr int64_t kSetUpCycles = sizeof(T) == 4 ? 53 : 90;
template <class T>
constexpr int64_t kSampleCycles = sizeof(T) == 4 ? 134 : 168;

template <class T>
class BoundedNormal {
public:
  BoundedNormal(const BoundedNormals& parameters, int64_t index) {
    auto parameter = [&](int which) {
      return numbers<T>(parameters[which])[parameters[which].size() == 1 ? 0 : index];
    };
    T lower = parameter(2), upper = parameter(3);
    mean_ = parameter(0);
    scale_ = parameter(1);
    require(scale_ > 0 && lower < upper && (std::isfinite(lower) || std::isfinite(upper)),
            "Invalid parameters");
    // A mirror image puts the bound that matters at the lower end.
    if (std::isinf(lower) || upper < mean_) {
      std::swap(lower, upper);
      scale_ = -scale_;
    }
    low_ = (lower - mean_) / scale_;
    high_ = (upper - mean_) / scale_;
    T root = std::sqrt(low_ * low_ + 4);
    rate_ = (low_ + root) / 2;
    isWide_ = (low_ < T(-1.3) && high_ >= 0) || (high_ > T(1.3) && low_ <= 0);
    isNarrow_ = high_ - low_ < 2 * std::exp(T(0.5) + low_ * (low_ - root) / 4) / (low_ + root);
  }

  /// What is left of the last block of proposals is dropped.
  void fill(T* samples, int64_t count, int64_t stride, Philox& generator) const {
    int64_t rejected = 0;
    auto propose = [&](T value, bool accepted) {
      if (count == 0)
        return;
      rejected = accepted ? 0 : rejected + 1;
      if (rejected >= kMostProposals)
        fail(Code::Internal, "TruncatedNormal rejection sampler failed to accept a sample.");
      if (accepted) {
        *samples = value * scale_ + mean_;
        samples += --count > 0 ? stride : 0;
      }
    };
    constexpr int kWords = kWordsFor<T>;
    while (count > 0) { // NOLINT(bugprone-infinite-loop): propose() counts down.
      Philox::Block block = generator.next();
      if (isWide_) {
        for (int word = 0; word < 4; word += 2 * kWords)
          for (T value : normalPairOf<T>(&block[word]))
            propose(value, value >= low_ && value <= high_);
      } else if (isNarrow_) {
        Philox::Block tests = generator.next();
        for (int word = 0; word < 4; word += kWords) {
          T value = uniformOf<T>(&block[word]) * (high_ - low_) + low_, peak = low_ < 0 ? 0 : low_ * low_;
          propose(value, uniformOf<T>(&tests[word]) <= std::exp((peak - value * value) / 2));
        }
      } else {
        for (int word = 0; word < 4; word += 2 * kWords) {
          T value = -std::log(uniformOf<T>(&block[word])) / rate_ + low_;
          T distance = low_ < rate_ ? rate_ - value : low_ - rate_;
          propose(value,
                  uniformOf<T>(&block[word + kWords]) <= std::exp(-distance * distance / 2) && value < high_);
        }
      }
    }
  }

private:
  T mean_, scale_, low_, high_; ///< The bounds are in standard deviations.
  T rate_;                      ///< Of the exponential proposals for a tail.
  bool isWide_, isNarrow_;      ///< Whether proposals are normal, or else uniform.
};

/// Calls `body(begin, end)` on each of the ranges that TensorFlow would give a thread.
template <class Body>
void forEachShard(int64_t count, int64_t cycles, const Body& body) {
  int64_t length = itemsPerShard(count, cycles);
  parallelFor(divideUp(count, length), length * cycles, [&](int64_t first, int64_t last) {
    for (int64_t shard = first; shard < last; ++shard)
      body(shard * length, std::min(count, (shard + 1) * length));
  });
}

} // namespace

void fillBoundedNormal(Tensor& samples, Philox generator, const BoundedNormals& parameters) {
  if (samples.size() == 0)
    return;
  int64_t batch = parameters[0].size(), each = samples.size() / batch;
  dispatch<kFloats>(samples.dtype(), [&]<class T>() {
    forEachShard(samples.size(), kSetUpCycles<T> + kSampleCycles<T>, [&](int64_t begin, int64_t end) {
      Philox own = generator.skipped(begin * kMostProposals * kWordsFor<T> / 2);
      for (int64_t count = 0; begin < end; begin += count) {
        count = std::min(end - begin, each - begin % each);
        BoundedNormal<T>(parameters, begin / each)
            .fill(samples.data<T>() + begin % each * batch + begin / each, count, batch, own);
      }
    });
  });
}

void fillBoundedNormalRuns(Tensor& samples, Philox generator, const BoundedNormals& parameters,
                           int64_t length) {
  int64_t size = samples.size();
  if (size == 0)
    return;
  dispatch<kFloats>(samples.dtype(), [&]<class T>() {
    forEachShard(
        divideUp(size, length), kSetUpCycles<T> + kSampleCycles<T> * length, [&](int64_t begin, int64_t end) {
          Philox own = generator.skipped(begin * kMostProposals / 2 * (length + 3));
          for (int64_t run = begin; run < end; ++run)
            BoundedNormal<T>(parameters, run)
                .fill(samples.data<T>() + run * length, std::min(length, size - run * length), 1, own);
        });
  });
}

} // namespace tensorspool::runtime
