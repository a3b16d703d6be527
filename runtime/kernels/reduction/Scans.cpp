#include "Reduce.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

template <Reducer R>
struct Running {
  template <class T>
  static constexpr T kStart = identityOf<R, T>();
  template <class T>
  static T next(T total, T value) {
    return combine<R>(total, value);
  }
};

struct RunningLogSumExp {
  template <class T>
  static constexpr T kStart = -std::numeric_limits<T>::infinity();
  template <class T>
  static T next(T total, T value) {
    T low = std::min(total, value), high = std::max(total, value);
    return high == kStart<T> ? high : high + std::log1p(std::exp(low - high));
  }
};

/// Scans `length` rows of `width` elements, which are `step` apart.
template <class Rule, class T>
void scanRows(T* to, const T* from, int64_t length, int64_t width, int64_t step, bool exclusive) {
  constexpr T start = Rule::template kStart<T>;
  for (int64_t i = 0; i < width; ++i)
    to[i] = exclusive ? start : Rule::next(start, from[i]);
  from += exclusive ? 0 : step;
  if (width == 1) {
    T total = *to;
    for (int64_t row = 1; row < length; ++row, from += step)
      to[row * step] = total = Rule::next(total, *from);
    return;
  }
  for (int64_t row = 1; row < length; ++row, from += step, to += step)
#pragma clang loop interleave_count(1) unroll(disable)
    for (int64_t i = 0; i < width; ++i)
      to[step + i] = Rule::next(to[i], from[i]);
}

template <TypeSet Types, class Rule>
void scan(KernelCall& call) {
  const Tensor& input = call.input(0);
  int axis = axisWithin(scalarIn(call.input(1), "axis"), input.rank(), "scan axis");
  bool exclusive = call.attribute<bool>("exclusive"), reverse = call.attribute<bool>("reverse");
  Tensor& result = call.setOutput(0, Tensor(input.dtype(), input.shape()));
  if (input.size() == 0)
    return;
  int64_t length = input.dim(axis), width = sizeFromAxis(input.shape(), axis + 1);
  dispatch<Types>(input.dtype(), [&]<class T>() {
    parallelFor(sizeOfAxes(input.shape(), 0, axis), length * width, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        int64_t first = (index * length + (reverse ? length - 1 : 0)) * width;
        scanRows<Rule>(result.data<T>() + first, input.data<T>() + first, length, width,
                       reverse ? -width : width, exclusive);
      }
    });
  });
}

} // namespace

KernelTable scanKernels() {
  static constexpr Kernel kTable[] = {
      widening<kWideNumbers, scan<kWideNumbers, Running<Reducer::Sum>>>("Cumsum"),
      widening<kWideNumbers, scan<kWideNumbers, Running<Reducer::Product>>>("Cumprod"),
      widening<kFloats, scan<kFloats, RunningLogSumExp>>("CumulativeLogsumexp"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
