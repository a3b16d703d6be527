// Reductions of the rows that share a segment id.
#include "Reduce.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

/// What a segment's sum is divided by.
enum class Divisor : uint8_t { One, Count, RootOfCount };

template <Reducer R>
constexpr TypeSet kTypesOf = R == Reducer::Sum || R == Reducer::Product ? kWideNumbers : kWideReals;

/// As in TensorFlow, a maximum or minimum that has met NaN starts afresh with the next element.
template <Reducer R, class T>
T nextTotal(T total, T value) {
  if constexpr (R == Reducer::Maximum)
    return std::max(value, total);
  else if constexpr (R == Reducer::Minimum)
    return std::min(value, total);
  else
    return combine<R>(total, value);
}

template <Reducer R, class T>
void combineRow(T* __restrict total, const T* __restrict row, int64_t width) {
#pragma clang loop interleave_count(1) unroll(disable)
  for (int64_t i = 0; i < width; ++i)
    total[i] = nextTotal<R>(total[i], row[i]);
}

template <class T>
void divideRow(T* row, int64_t width, Divisor divisor, int64_t count) {
  T by = divisor == Divisor::Count ? T(count) : T(std::sqrt(count));
  for (int64_t i = 0; divisor != Divisor::One && i < width; ++i)
    row[i] /= by;
}

/// The number of segments that sorted ids imply.
int64_t countSorted(const Integers& ids) {
  for (int64_t index = 0; index < ids.size(); ++index) {
    require(ids[index] >= 0, "segment ids must be >= 0");
    require(index == 0 || ids[index - 1] <= ids[index], "segment ids are not increasing");
  }
  return ids.size() == 0 ? 0 : addDims(ids[ids.size() - 1], 1);
}

/// Reduces the rows [begin, end) of `data`, or those that `rows` names there. A long sum is taken in halves,
/// which bounds its rounding error.
template <Reducer R, class T>
void reduceRun(T* total, const Tensor& data, const Integers* rows, int64_t width, int64_t begin,
               int64_t end) {
  constexpr int64_t kLongest = 128;
  if (R == Reducer::Sum && end - begin > kLongest) {
    Tensor rest(data.dtype(), {width});
    reduceRun<R>(total, data, rows, width, begin, (begin + end) / 2);
    reduceRun<R>(rest.data<T>(), data, rows, width, (begin + end) / 2, end);
    return combineRow<R>(total, rest.data<T>(), width);
  }
  for (int64_t index = begin; index < end; ++index) {
    int64_t row = rows ? (*rows)[index] : index;
    require(isIndexInto(row, data.dim(0)), "Bad: indices[", index, "] == ", row, " out of range [0, ",
            data.dim(0), ")");
    if (index == begin)
      std::copy_n(data.data<T>() + row * width, width, total);
    else
      combineRow<R>(total, data.data<T>() + row * width, width);
  }
}

/// Reduces the rows of `data`, or those that `rows` names, by their sorted ids. An empty segment is zero, or
/// one for a product.
template <Reducer R>
void reduceSorted(KernelCall& call, const Integers* rows, const Integers& ids, int64_t count,
                  Divisor divisor) {
  const Tensor& data = call.input(0);
  Tensor& result = call.output(0, Shape{count}.append(data.shape().from(1)));
  int64_t width = sizeFromAxis(data.shape(), 1);
  dispatch<kTypesOf<R>>(data.dtype(), [&]<class T>() {
    std::fill_n(numbers<T>(result), result.size(), T(R == Reducer::Product));
    for (int64_t begin = 0, end = 0; begin < ids.size(); begin = end) {
      while (end < ids.size() && ids[end] == ids[begin])
        ++end;
      T* total = result.data<T>() + ids[begin] * width;
      reduceRun<R>(total, data, rows, width, begin, end);
      if constexpr (R == Reducer::Sum)
        divideRow(total, width, divisor, end - begin);
    }
  });
}

template <Reducer R, Divisor By = Divisor::One>
void segment(KernelCall& call) {
  require(call.input(1).rank() == 1, "segment_ids should be a vector.");
  requireRankAtLeast(call.input(0), 1, "data");
  Integers ids(call.input(1));
  require(ids.size() == call.input(0).dim(0), "segment_ids should be the same size as dimension 0 of input.");
  reduceSorted<R>(call, nullptr, ids, countSorted(ids), By);
}

void checkSparseInputs(const KernelCall& call) {
  requireRankAtLeast(call.input(0), 1, "data");
  require(call.input(1).rank() == 1, "indices should be a vector.");
  require(call.input(2).rank() == 1, "segment_ids should be a vector.");
  require(call.input(1).size() == call.input(2).size(), "segment_ids and indices should have same size.");
}

template <Divisor By>
void sparseSegment(KernelCall& call) {
  checkSparseInputs(call);
  Integers rows(call.input(1)), ids(call.input(2));
  int64_t implied = countSorted(ids),
          count = call.inputCount() > 3 ? scalarIn(call.input(3), "num_segments") : implied;
  require(count >= implied, "segment ids must be < num_segments");
  reduceSorted<Reducer::Sum>(call, &rows, ids, count, By);
}

/// With a second output, the result has only the rows that were read, and that output names them.
template <Divisor By>
void sparseSegmentGrad(KernelCall& call) {
  checkSparseInputs(call);
  const Tensor& gradient = call.input(0);
  Integers rows(call.input(1)), ids(call.input(2));
  int64_t count = scalarIn(call.input(3), "output_dim0"), width = sizeFromAxis(gradient.shape(), 1);
  std::vector<int64_t> sizes(gradient.dim(0)), read;
  for (int64_t index = 0; index < ids.size(); ++index) {
    require(isIndexInto(ids[index], gradient.dim(0)), "Segment id ", ids[index], " out of range [0, ",
            gradient.dim(0), ").");
    require(isIndexInto(rows[index], count), "Index ", rows[index], " out of range [0, ", count, ").");
    ++sizes[ids[index]];
  }
  bool compact = call.outputCount() > 1;
  if (compact) {
    read = call.input(1).integers();
    std::ranges::sort(read);
    read.erase(std::unique(read.begin(), read.end()), read.end());
    call.setOutput(1, integerVector(call.outputType(1), read));
    count = std::ssize(read);
  }
  Tensor shares = gradient.clone();
  Tensor& result =
      call.setOutput(0, Tensor::zeros(gradient.dtype(), Shape{count}.append(gradient.shape().from(1))));
  dispatch<kFloats>(gradient.dtype(), [&]<class T>() {
    for (int64_t id = 0; id < gradient.dim(0); ++id)
      divideRow(shares.data<T>() + id * width, width, By, sizes[id]);
    for (int64_t index = 0; index < ids.size(); ++index) {
      int64_t row = compact ? std::ranges::lower_bound(read, rows[index]) - read.begin() : rows[index];
      combineRow<Reducer::Sum>(result.data<T>() + row * width, shares.data<T>() + ids[index] * width, width);
    }
  });
}

/// Rows with a negative id are dropped. An empty segment's maximum is the least finite number.
template <Reducer R>
void unsortedSegment(KernelCall& call) {
  const Tensor& data = call.input(0);
  const Shape& idShape = call.input(1).shape();
  int64_t count = scalarIn(call.input(2), "num_segments");
  require(count >= 0, "Input num_segments == ", count, " must not be negative.");
  require(idShape.rank() <= data.rank() && data.shape().slice(0, idShape.rank()) == idShape,
          "data.shape = ", data.shape(), " does not start with segment_ids.shape = ", idShape);
  Tensor& result = call.output(0, Shape{count}.append(data.shape().from(idShape.rank())));
  Integers ids(call.input(1));
  int64_t width = sizeFromAxis(data.shape(), idShape.rank());
  dispatch<kTypesOf<R>>(data.dtype(), [&]<class T>() {
    T start = T(R == Reducer::Product);
    if constexpr (R == Reducer::Maximum || R == Reducer::Minimum)
      start = R == Reducer::Maximum ? lowestOf<T>(call) : highestOf<T>(call);
    std::fill_n(numbers<T>(result), result.size(), start);
    for (int64_t index = 0; index < ids.size() && width > 0; ++index) {
      int64_t id = ids[index];
      if (id >= count)
        fail(Code::InvalidArgument, "segment_ids", positionIn(idShape, index), " = ", id,
             " is out of range [0, ", count, ")");
      if (id >= 0)
        combineRow<R>(result.data<T>() + id * width, data.data<T>() + index * width, width);
    }
  });
}

} // namespace

KernelTable segmentKernels() {
  using enum Reducer;
  using enum Divisor;
  static constexpr Kernel kTable[] = {
      widening<kWideNumbers, segment<Sum>>("SegmentSum"),
      widening<kWideNumbers, segment<Sum, Count>>("SegmentMean"),
      widening<kWideNumbers, segment<Product>>("SegmentProd"),
      widening<kWideReals, segment<Maximum>>("SegmentMax"),
      widening<kWideReals, segment<Minimum>>("SegmentMin"),
      widening<kWideNumbers, unsortedSegment<Sum>>("UnsortedSegmentSum"),
      widening<kWideNumbers, unsortedSegment<Product>>("UnsortedSegmentProd"),
      widening<kWideReals, unsortedSegment<Maximum>>("UnsortedSegmentMax"),
      widening<kWideReals, unsortedSegment<Minimum>>("UnsortedSegmentMin"),
      widening<kWideReals, sparseSegment<One>>("SparseSegmentSum"),
      widening<kWideReals, sparseSegment<One>>("SparseSegmentSumWithNumSegments"),
      widening<kFloats, sparseSegment<Count>>("SparseSegmentMean"),
      widening<kFloats, sparseSegment<Count>>("SparseSegmentMeanWithNumSegments"),
      widening<kFloats, sparseSegment<RootOfCount>>("SparseSegmentSqrtN"),
      widening<kFloats, sparseSegment<RootOfCount>>("SparseSegmentSqrtNWithNumSegments"),
      widening<kFloats, sparseSegmentGrad<One>>("SparseSegmentSumGrad"),
      widening<kFloats, sparseSegmentGrad<One>>("SparseSegmentSumGradV2"),
      widening<kFloats, sparseSegmentGrad<Count>>("SparseSegmentMeanGrad"),
      widening<kFloats, sparseSegmentGrad<Count>>("SparseSegmentMeanGradV2"),
      widening<kFloats, sparseSegmentGrad<RootOfCount>>("SparseSegmentSqrtNGrad"),
      widening<kFloats, sparseSegmentGrad<RootOfCount>>("SparseSegmentSqrtNGradV2"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
