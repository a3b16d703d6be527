#include "common/Compute.h"
#include "elementwise/Arithmetic.h"
#include "sparse/Sparse.h"

namespace tensorspool::runtime {
namespace {

/// Entries [begin, end) of a sparse tensor, which share all of their index but its last number.
struct Sequence {
  int64_t begin, end;
  int64_t length() const { return end - begin; }
};

SparseIndex placeOf(const Sparse& sparse, int64_t entry) {
  return sparse.index(entry).first(sparse.shape.rank() - 1);
}

Sequence sequenceAt(const Sparse& sparse, int64_t begin) {
  int64_t end = begin + 1;
  while (end < sparse.size() && std::ranges::equal(placeOf(sparse, end), placeOf(sparse, begin)))
    ++end;
  return {begin, end};
}

/// Levenshtein's distance. `same(i, j)` compares an entry of each.
template <class Same>
int64_t distance(Sequence a, Sequence b, const Same& same) {
  std::vector<int64_t> row(b.length());
  std::iota(row.begin(), row.end(), 1);
  int64_t left = b.length();
  for (int64_t i = 0; i < a.length(); ++i) {
    int64_t diagonal = i;
    left = i + 1;
    for (int64_t j = 0; j < b.length(); ++j) {
      left = std::min(left + 1, std::min(row[j] + 1, diagonal + !same(a.begin + i, b.begin + j)));
      diagonal = std::exchange(row[j], left);
    }
  }
  return left;
}

int64_t distance(const Tensor& x, Sequence a, const Tensor& y, Sequence b) {
  if (x.dtype() == DType::String)
    return distance(a, b, [&](int64_t i, int64_t j) { return textAt(x, i) == textAt(y, j); });
  int64_t result = 0;
  dispatch<typeSet(DType::Int64, DType::Complex128)>(x.dtype(), [&]<class T>() {
    result =
        distance(a, b, [p = x.data<T>(), q = y.data<T>()](int64_t i, int64_t j) { return p[i] == q[j]; });
  });
  return result;
}

void editDistance(KernelCall& call) {
  Sparse guess(call, 0), truth(call, 3);
  int rank = truth.shape.rank();
  require(rank >= 2 && guess.shape.rank() == rank,
          "Expected truth and hypothesis of one rank, at least 2, but their shapes are: ", truth.shape,
          " and ", guess.shape);
  DType dtype = truth.values.dtype();
  requireType(guess.values, dtype);
  if (dtype != DType::String)
    for (Sparse* each : {&guess, &truth})
      each->values =
          convert(each->values, isFloating(dtype) || isComplex(dtype) ? DType::Complex128 : DType::Int64);
  Shape shape;
  for (int axis = 0; axis < rank - 1; ++axis)
    shape.append(std::max(guess.shape[axis], truth.shape[axis]));
  require(shape.size() > 0, "Got output shape ", shape, " which has 0 elements");
  Tensor& result = call.setOutput(0, Tensor::zeros(DType::Float32, shape));

  struct Pair {
    int64_t offset;
    Sequence guess, truth;
  };
  std::vector<Pair> pairs;
  Shape strides = stridesOf(shape);
  int64_t cost = 0;
  for (int64_t i = 0, j = 0; i < guess.size() || j < truth.size();
       i = pairs.back().guess.end, j = pairs.back().truth.end) {
    std::strong_ordering order = i == guess.size()   ? std::strong_ordering::greater
                                 : j == truth.size() ? std::strong_ordering::less
                                                     : compareIndices(placeOf(guess, i), placeOf(truth, j));
    SparseIndex place = order <= 0 ? placeOf(guess, i) : placeOf(truth, j);
    Pair pair{std::inner_product(place.begin(), place.end(), strides.begin(), int64_t{0}),
              order <= 0 ? sequenceAt(guess, i) : Sequence{i, i},
              order >= 0 ? sequenceAt(truth, j) : Sequence{j, j}};
    if (!isIndexInto(pair.offset, result.size()))
      fail(Code::Internal, "The sequence at ", Shape(place), " lies outside the shape ", shape);
    cost += 3 * pair.guess.length() * pair.truth.length();
    pairs.push_back(pair);
  }
  if (pairs.empty())
    return;
  std::vector<float> distances(pairs.size());
  parallelFor(std::ssize(pairs), 50 + cost / std::ssize(pairs), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index)
      distances[index] = distance(guess.values, pairs[index].guess, truth.values, pairs[index].truth);
  });
  bool normalize = call.attribute<bool>("normalize");
  for (size_t index = 0; index < pairs.size(); ++index)
    result.data<float>()[pairs[index].offset] =
        distances[index] / (normalize ? pairs[index].truth.length() : 1);
}

} // namespace

KernelTable editDistanceKernels() {
  static constexpr Kernel kTable[] = {
      {"EditDistance", editDistance, acceptsTypes<kNumbers | kHalves | kBool | typeSet(DType::String)>}};
  return kTable;
}

} // namespace tensorspool::runtime
