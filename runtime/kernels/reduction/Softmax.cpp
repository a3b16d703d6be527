#include "Reduce.h"
#include "common/Copy.h"
#include "common/WideVectors.h"
#include "elementwise/Elementwise.h"
#include "elementwise/Exponential.h"

#include <cmath>

namespace tensorspool::runtime {
namespace {

/// Short rows are taken this many elements at a time, so that their exponentials still fill vectors.
constexpr int64_t kBlock = 2048;
constexpr int64_t kCyclesPerElement = 2;

/// Either result may be null, and one of them may be `logits`.
template <class T>
struct Rows {
  const T* logits;
  T* probabilities;
  T* logProbabilities;
  int64_t length;
};

/// `powers` has room for the rows' elements.
template <class T>
[[gnu::always_inline]] inline void normalise(const Rows<T>& rows, int64_t begin, int64_t end, T* powers) {
  int64_t length = rows.length, first = begin * length, count = (end - begin) * length;
  T* shifted = (rows.logProbabilities ? rows.logProbabilities : rows.probabilities) + first;
  for (int64_t start = 0; start < count; start += length) {
    const T* logits = rows.logits + first + start;
    T top = reduceRow<Reducer::Maximum>(logits, length);
#pragma clang loop vectorize(assume_safety) interleave_count(1)
    for (int64_t i = 0; i < length; ++i)
      shifted[start + i] = logits[i] - top;
  }
#pragma clang loop vectorize(assume_safety) interleave_count(2)
  for (int64_t i = 0; i < count; ++i)
    powers[i] = expOfNonPositive(shifted[i]);
  for (int64_t start = 0; start < count; start += length) {
    T sum = sumOfRow(powers + start, length), scale = 1 / sum;
    if (rows.logProbabilities) {
      T logSum = std::log(sum);
#pragma clang loop interleave_count(1)
      for (int64_t i = start; i < start + length; ++i)
        shifted[i] -= logSum;
    }
    if (rows.probabilities)
#pragma clang loop interleave_count(1)
      for (int64_t i = start; i < start + length; ++i)
        powers[i] *= scale;
  }
}

template <class T>
void normaliseRows(const Rows<T>& rows, int64_t count) {
  int64_t step = std::max<int64_t>(1, kBlock / rows.length);
  parallelFor(count, kCyclesPerElement * rows.length, [&](int64_t begin, int64_t end) {
    Tensor scratch =
        rows.probabilities ? Tensor() : Tensor(dtypeFor<T>(), {std::min(step, count), rows.length});
    for (; begin < end; begin += step) {
      T* powers = rows.probabilities ? rows.probabilities + begin * rows.length : scratch.data<T>();
      widelyVectorised<T>([&] { normalise(rows, begin, std::min(end, begin + step), powers); });
    }
  });
}

template <bool Log>
void softmax(KernelCall& call) {
  Shape shape = call.input(0).shape();
  require(shape.rank() >= 1, "logits must have >= 1 dimension, got ", shape);
  dispatch<kFloats>(call.input(0).dtype(), [&]<class T>() {
    const T* logits = call.input(0).data<T>();
    T* result = numbers<T>(outputInPlace(call, shape));
    int64_t length = shape[shape.rank() - 1], size = sizeFromAxis(shape, 0);
    if (size > 0)
      normaliseRows<T>({logits, Log ? nullptr : result, Log ? result : nullptr, length}, size / length);
  });
}

/// Calls `loss(row, logProbabilities, gradient)` for each row, with its probabilities in `gradient`.
template <class T, class Loss>
void crossEntropy(KernelCall& call, const Tensor& logits, const Loss& loss) {
  int64_t count = logits.dim(0), length = logits.dim(1);
  Tensor logs(logits.dtype(), logits.shape());
  T *losses = numbers<T>(call.output(0, {count})), *gradients = numbers<T>(call.output(1, logits.shape()));
  if (length > 0)
    normaliseRows<T>({logits.data<T>(), gradients, logs.data<T>(), length}, count);
  for (int64_t row = 0; row < count; ++row)
    losses[row] = loss(row, logs.data<T>() + row * length, gradients + row * length);
}

void softmaxCrossEntropy(KernelCall& call) {
  std::optional<Shape> shape = commonShape(call.input(0).shape(), call.input(1).shape());
  require(shape.has_value(), "logits and labels must be broadcastable: logits_size=", call.input(0).shape(),
          " labels_size=", call.input(1).shape());
  require(shape->rank() == 2,
          "logits and labels must be either 2-dimensional, or broadcasted to be 2-dimensional");
  auto expanded = [&](const Tensor& input) {
    return input.shape() == *shape ? input
                                   : selected(input, *shape, *broadcastStrides(input.shape(), *shape));
  };
  Tensor logits = expanded(call.input(0)), labels = expanded(call.input(1));
  int64_t length = logits.dim(1);
  dispatch<kFloats>(logits.dtype(), [&]<class T>() {
    crossEntropy<T>(call, logits, [&](int64_t row, T* logs, T* gradient) {
      const T* weights = numbers<T>(labels) + row * length;
      for (int64_t i = 0; i < length; ++i) {
        logs[i] *= -weights[i];
        gradient[i] -= weights[i];
      }
      return sumOfRow(logs, length);
    });
  });
}

void sparseSoftmaxCrossEntropy(KernelCall& call) {
  const Tensor &logits = call.input(0), &labels = call.input(1);
  require(logits.rank() == 2, "logits must be 2-D, but got shape ", logits.shape());
  require(labels.rank() == 1, "labels must be 1-D, but got shape ", labels.shape());
  require(logits.dim(0) == labels.dim(0),
          "logits and labels must have the same first dimension, got logits shape ", logits.shape(),
          " and labels shape ", labels.shape());
  require(logits.dim(1) > 0, "Must have at least one class, but got logits shape ", logits.shape());
  Integers classes(labels);
  dispatch<kFloats>(logits.dtype(), [&]<class T>() {
    crossEntropy<T>(call, logits, [&](int64_t row, T* logs, T* gradient) {
      int64_t label = classes[row];
      require(isIndexInto(label, logits.dim(1)), "Received a label value of ", label,
              " which is outside the valid range of [0, ", logits.dim(1), ").");
      gradient[label] -= 1;
      return 0 - logs[label];
    });
  });
}

} // namespace

KernelTable softmaxKernels() {
  static constexpr Kernel kTable[] = {
      widening<kFloats, softmax<false>>("Softmax"),
      widening<kFloats, softmax<true>>("LogSoftmax"),
      widening<kFloats, softmaxCrossEntropy>("SoftmaxCrossEntropyWithLogits"),
      widening<kFloats, sparseSoftmaxCrossEntropy>("SparseSoftmaxCrossEntropyWithLogits"),
  };
  return kTable;
}

} // namespace tensorspool::runtime
