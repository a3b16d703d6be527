#include "Reduce.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

template <Reducer R>
struct Running {
  template <class T>
  static T start() {
    return T(R == Reducer::Product ? 1.F : 0.F);
  }
  /// As in TensorFlow, the total of 16-bit floats is rounded at each step.
  template <class T>
  static T next(T total, T value) {
    if constexpr (contains(kHalves, dtypeFor<T>()))
      return static_cast<T>(combine<R, float>(total, value));
    else
      return combine<R>(total, value);
  }
};

struct RunningLogSumExp {
  template <class T>
  static T start() {
    return -std::numeric_limits<T>::infinity();
  }
  template <class T>
  static T next(T total, T value) {
    T low = std::min(total, value), high = std::max(total, value);
    return high == start<T>() ? high : high + std::log1p(std::exp(low - high));
  }
};

/// Scans `length` rows of `width` elements, which are `step` apart.
template <class Rule, class T>
void scanRows(T* to, const T* from, int64_t length, int64_t width, int64_t step, bool exclusive) {
  T start = Rule::template start<T>();
  for (int64_t i = 0; i < width; ++i)
    to[i] = exclusive ? start : Rule::next(start, from[i]);
  from += exclusive ? 0 : step;
  for (int64_t row = 1; row < length; ++row, from += step, to += step)
#pragma clang loop interleave_count(1) unroll(disable)
    for (int64_t i = 0; i < width; ++i)
      to[step + i] = Rule::next(to[i], from[i]);
}

/// Scans consecutive lines side by side, so that no step waits for the one before it.
template <int Lines, class Rule, class T>
void scanLines(T* to, const T* from, int64_t length, int64_t step, bool exclusive) {
  T totals[Lines];
  std::fill_n(totals, Lines, Rule::template start<T>());
  if (exclusive) {
    for (int line = 0; line < Lines; ++line)
      to[line * length] = totals[line];
    to += step;
  }
#pragma clang loop unroll(disable)
  for (int64_t left = length - exclusive; left > 0; --left, from += step, to += step)
#pragma clang loop unroll(full)
    for (int line = 0; line < Lines; ++line)
      to[line * length] = totals[line] = Rule::next(totals[line], from[line * length]);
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
      constexpr int kLines = 4;
      for (int64_t index = begin, step = reverse ? -width : width; index < end; ++index) {
        int64_t first = (index * length + (reverse ? length - 1 : 0)) * width;
        T *to = result.data<T>() + first, *from = input.data<T>() + first;
        if (width > 1) {
          scanRows<Rule>(to, from, length, width, step, exclusive);
        } else if (index + kLines <= end) {
          scanLines<kLines, Rule>(to, from, length, step, exclusive);
          index += kLines - 1;
        } else {
          scanLines<1, Rule>(to, from, length, step, exclusive);
        }
      }
    });
  });
}

template <Reducer R>
void accumulate(KernelCall& call) {
  constexpr auto run = scan<kWideNumbers | kHalves, Running<R>>;
  contains(kHalves, call.input(0).dtype()) ? run(call) : runWidened(call, run);
}

} // namespace

KernelTable scanKernels() {
  static constexpr Kernel kTable[] = {
      {"Cumsum", accumulate<Reducer::Sum>, acceptsTypes<kNumbers | kHalves>},
      {"Cumprod", accumulate<Reducer::Product>, acceptsTypes<kNumbers | kHalves>},
      widening<kFloats, scan<kFloats, RunningLogSumExp>>("CumulativeLogsumexp"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
