// Ranking and searching. tf.sort and tf.argsort are TopKV2.
#include "common/Compute.h"
#include "elementwise/Arithmetic.h"

#include <cmath>
#include <numeric>

namespace tensorspool::runtime {
namespace {

/// An element of a row, whose place in any type's order is an unsigned key.
template <class Key>
struct Ranked {
  Key key, index;

  /// Greater elements come first, and equal ones stay in order.
  bool operator<(const Ranked& other) const {
    return key != other.key ? key > other.key : index < other.index;
  }
};

template <class T>
using KeyFor = std::conditional_t<sizeof(T) <= 4, uint32_t, uint64_t>;

/// NaN, to which TensorFlow gives no steady place, is below every number.
template <class T, class Key = KeyFor<T>>
Ranked<Key> ranked(T value, int64_t index) {
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  Key key;
  if constexpr (std::is_floating_point_v<T>) {
    auto bits = std::bit_cast<Key>(value + T(0));
    key = std::isnan(value) ? 0 : bits & kSign ? ~bits : bits | kSign;
  } else {
    key = std::is_signed_v<T> ? static_cast<Key>(value) ^ kSign : value;
  }
  return {key, static_cast<Key>(index)};
}

/// Sorts by the three leading digits in which the keys differ, and then whatever those leave equal.
template <class Ranked>
void sortByDigits(std::span<Ranked> row, bool isInOrderOfIndex) {
  constexpr int kDigits = 3;
  auto least = row[0].key, top = least;
  for (const Ranked& item : row)
    least = std::min(least, item.key), top = std::max(top, item.key);
  int bits = row.size() < 2048 ? 8 : 11;
  int skipped = std::max(0, static_cast<int>(std::bit_width(top - least)) - kDigits * bits);
  auto leading = [=](const Ranked& item) { return (top - item.key) >> skipped; };
  auto digitOf = [=](const Ranked& item, int digit) {
    return leading(item) >> digit * bits & ((1 << bits) - 1);
  };
  Tensor spare(DType::UInt8, {std::ssize(row), sizeof(Ranked)}),
      tallies = Tensor::zeros(DType::Int64, {kDigits, 1 << bits});
  auto* places = tallies.data<int64_t>();
  for (const Ranked& item : row)
    for (int digit = 0; digit < kDigits; ++digit)
      ++places[(digit << bits) + digitOf(item, digit)];
  std::span<Ranked> from = row, to(spare.data<Ranked>(), row.size());
  for (int digit = 0; digit < kDigits; ++digit, places += 1 << bits, std::swap(from, to)) {
    std::exclusive_scan(places, places + (1 << bits), places, int64_t{0});
    for (Ranked item : from)
      to[places[digitOf(item, digit)]++] = item;
  }
  std::ranges::copy(from, row.begin());
  if (skipped == 0 && isInOrderOfIndex)
    return;
  for (auto begin = row.begin(), end = begin; begin != row.end(); begin = end) {
    end = std::find_if(begin + 1, row.end(),
                       [&](const Ranked& item) { return leading(item) != leading(*begin); });
    if (!std::is_sorted(begin, end))
      std::sort(begin, end);
  }
}

template <class Ranked>
void sortGreatest(std::span<Ranked> row, int64_t count) {
  constexpr int64_t kMany = 100;
  if (count >= kMany && count > std::ssize(row) / 4)
    return sortByDigits(row, true);
  std::nth_element(row.begin(), row.begin() + count, row.end());
  count >= kMany ? sortByDigits(row.first(count), false) : std::sort(row.begin(), row.begin() + count);
}

/// Leaves the `count` greatest elements, in order, at the start of `ranks`.
template <class T, class Ranked>
void rankGreatest(const T* row, int64_t length, int64_t count, Ranked* ranks) {
  constexpr int64_t kFew = 32; // So few are kept in order as they are met. Most elements then fail one test.
  int64_t first = count <= kFew ? count : length;
  for (int64_t index = 0; index < first; ++index)
    ranks[index] = ranked(row[index], index);
  sortGreatest(std::span(ranks, first), count);
  T least = row[ranks[count - 1].index];
  for (int64_t index = first; index < length; ++index) {
    if (row[index] <= least || std::isnan(row[index]))
      continue;
    Ranked next = ranked(row[index], index);
    int64_t place = count - 1;
    for (; place > 0 && next < ranks[place - 1]; --place)
      ranks[place] = ranks[place - 1];
    ranks[place] = next;
    least = row[ranks[count - 1].index];
  }
}

/// Calls `use.operator()<T>(rowIndex, row, ranks)` with the `count` greatest of each row.
template <class Use>
void forEachRanking(const Tensor& input, int64_t count, const Use& use) {
  int64_t length = input.dim(input.rank() - 1);
  if (count > 0 && input.size() > 0 && length > UINT32_MAX)
    fail(Code::Unimplemented, "A row of ", length, " elements is too long to rank");
  if (count > 0)
    dispatch<kWideReals>(input.dtype(), [&]<class T>() {
      using Rank = Ranked<KeyFor<T>>;
      parallelFor(input.size() / length, 2 * length + 50 * count, [&](int64_t begin, int64_t end) {
        Tensor ranks(DType::UInt8, {length, sizeof(Rank)});
        for (int64_t index = begin; index < end; ++index) {
          const T* row = input.data<T>() + index * length;
          rankGreatest(row, length, count, ranks.data<Rank>());
          use(index, row, ranks.data<Rank>());
        }
      });
    });
}

/// The result is sorted even where the op does not ask for that.
void topK(KernelCall& call) {
  const Tensor& input = call.input(0);
  int64_t k = scalarIn(call.input(1), "k");
  require(k >= 0, "Need k >= 0, got ", k);
  require(input.rank() >= 1, "input must be >= 1-D, got shape ", input.shape());
  int last = input.rank() - 1;
  require(input.dim(last) >= k, "input must have at least k columns. Had ", input.dim(last), ", needed ", k);
  Shape shape = input.shape().slice(0, last).append(k);
  Tensor &values = call.output(0, shape), indices(DType::Int64, shape);
  forEachRanking(input, k, [&]<class T>(int64_t index, const T* row, const auto* ranks) {
    for (int64_t place = 0; place < k; ++place) {
      numbers<T>(values)[index * k + place] = row[ranks[place].index];
      indices.data<int64_t>()[index * k + place] = ranks[place].index;
    }
  });
  call.setOutput(1, convert(std::move(indices), call.outputType(1)));
}

void nthElement(KernelCall& call) {
  const Tensor& input = call.input(0);
  int64_t n = scalarIn(call.input(1), "n");
  require(n >= 0, "n must be non-negative but is ", n);
  requireRankAtLeast(input, 1, "Input");
  int64_t length = input.dim(input.rank() - 1);
  require(length > n, "Input must have last dimension > n = ", n);
  int64_t place = call.attribute<bool>("reverse") ? n : length - 1 - n;
  Tensor& values = call.output(0, input.shape().slice(0, input.rank() - 1));
  forEachRanking(input, place + 1, [&]<class T>(int64_t index, const T* row, const auto* ranks) {
    numbers<T>(values)[index] = row[ranks[place].index];
  });
}

void inTopK(KernelCall& call) {
  const Tensor& predictions = call.input(0);
  int64_t k = call.inputCount() > 2 ? scalarIn(call.input(2), "k") : call.attribute<int64_t>("k");
  requireRank(predictions, 2, "predictions");
  requireRank(call.input(1), 1, "targets");
  Integers targets(call.input(1));
  require(predictions.dim(0) == targets.size(), "First dimension of predictions ", predictions.dim(0),
          " must match length of targets ", targets.size());
  bool* result = numbers<bool>(call.output(0, {targets.size()}));
  for (int64_t index = 0, length = predictions.dim(1); index < targets.size(); ++index) {
    std::span<const float> row(numbers<float>(predictions) + index * length, length);
    result[index] = isIndexInto(targets[index], length) &&
                    std::ranges::all_of(row, [](float value) { return std::isfinite(value); }) &&
                    std::ranges::count_if(row, [&](float value) { return value > row[targets[index]]; }) < k;
  }
}

constexpr int64_t kSearchesAtOnce = 16;

/// Probes as std::lower_bound or std::upper_bound does, which shows if the row is not sorted. The searches
/// advance side by side and without branches, so that none waits for a load or a wrong guess.
template <bool Upper, class T>
void bisect(const T* row, int64_t length, const T* sought, int64_t count, int64_t* places) {
  int64_t left[kSearchesAtOnce];
  std::fill_n(left, count, length);
  std::fill_n(places, count, 0);
  for (int64_t most = length; most > 0; most /= 2)
    for (int64_t i = 0; i < count; ++i) {
      int64_t half = left[i] >> 1;
      T probe = row[std::min(places[i] + half, length - 1)];
      int64_t onward = (left[i] > 0) & (Upper ? !(sought[i] < probe) : probe < sought[i]);
      places[i] += (half + 1) & -onward;
      left[i] = (left[i] - onward) >> 1;
    }
}

template <bool Upper>
void searchSorted(KernelCall& call) {
  const Tensor &sorted = call.input(0), &values = call.input(1);
  requireRank(sorted, 2, "sorted_inputs");
  requireRank(values, 2, "values");
  require(sorted.dim(0) == values.dim(0), "Leading dim_size of both tensors must match.");
  Tensor places(DType::Int64, values.shape());
  int64_t length = sorted.dim(1), perRow = values.dim(1);
  dispatch<kWideReals>(sorted.dtype(), [&]<class T>() {
    const T* sought = numbers<T>(values);
    parallelFor(values.size(), 40, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin, count = 0; first < end; first += count) {
        count = std::min({kSearchesAtOnce, end - first, perRow - first % perRow});
        bisect<Upper>(sorted.data<T>() + first / perRow * length, length, sought + first, count,
                      places.data<int64_t>() + first);
      }
    });
  });
  call.setOutput(0, convert(std::move(places), call.outputType(0)));
}

void bucketize(KernelCall& call) {
  std::vector<float> boundaries = call.attributes().list<float>("boundaries");
  require(std::ranges::is_sorted(boundaries), "Expected sorted boundaries");
  const Tensor& input = call.input(0);
  int32_t* buckets = numbers<int32_t>(call.output(0, input.shape()));
  dispatch<kFloats | kIndices>(input.dtype(), [&]<class T>() {
    for (T value : input.elements<T>())
      *buckets++ = std::upper_bound(boundaries.begin(), boundaries.end(), value) - boundaries.begin();
  });
}

} // namespace

KernelTable sortingKernels() {
  static constexpr Kernel kTable[] = {
      widening<kWideReals, topK>("TopKV2"),
      widening<kWideReals, nthElement>("NthElement"),
      {"InTopK", inTopK},
      {"InTopKV2", inTopK},
      widening<kWideReals, searchSorted<false>>("LowerBound"),
      widening<kWideReals, searchSorted<true>>("UpperBound"),
      {"Bucketize", bucketize},
  };
  return kTable;
}

} // namespace tensorspool::runtime
