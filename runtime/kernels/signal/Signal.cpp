// The FFT ops, over the last one, two or three axes.
#include "Bundle.h"
#include "Fourier.h"
#include "common/Copy.h"

namespace tensorspool::runtime {
namespace {

/// Longer lines would not stay in the cache side by side.
constexpr int64_t kLongestBundled = 4096;

/// The lines along one axis of a tensor of real or complex numbers.
template <class T>
struct Lines {
  Lines(const Tensor& tensor, int axis)
      : data(tensor.data<T>()), length(tensor.dim(axis)), stride(sizeFromAxis(tensor.shape(), axis + 1)),
        count(tensor.size() / length), parts(sizeOf(tensor.dtype()) / sizeof(T)) {}

  /// Contiguous reals, seen as half as many complex numbers if they can be.
  Lines inPairs() const {
    Lines paired = *this;
    if (length % 2 == 0)
      paired.length /= 2, paired.parts = 2;
    return paired;
  }

  /// Copies `Lanes` lines from `first` on, to or from points of that many lanes. The last line fills those
  /// left over.
  template <int Lanes, bool Writes>
  void copy(int64_t first, T* points) const {
    T* starts[Lanes];
    for (int lane = 0; lane < Lanes; ++lane) {
      int64_t line = std::min(first + lane, count - 1);
      starts[lane] = data + (line / stride * stride * length + line % stride) * parts;
    }
    if (Lanes == 1 && parts == 2 && stride == 1) {
      std::copy_n(Writes ? points : starts[0], 2 * length, Writes ? starts[0] : points);
      return;
    }
    bool hasBoth = parts == 2;
    for (int64_t at = 0, step = stride * parts, end = length * step; at < end;
         at += step, points += 2 * Lanes)
#pragma clang loop unroll(full)
      for (int lane = 0; lane < Lanes; ++lane)
        if constexpr (Writes) {
          starts[lane][at] = points[lane];
          if (hasBoth)
            starts[lane][at + 1] = points[Lanes + lane];
        } else {
          points[lane] = starts[lane][at];
          points[Lanes + lane] = hasBoth ? starts[lane][at + 1] : 0;
        }
  }

  T* data;
  int64_t length, stride, count, parts;
};

/// Reads each line, calls `transform(points, scratch)` on it, and writes it. The two may be the same lines.
template <class T, class Transform>
void transformLines(const Lines<T>& from, const Lines<T>& to, const Fourier<T>& fourier,
                    const Transform& transform) {
  int64_t room = std::max(from.length, to.length) + 1;
  auto run = [&]<class Point>() {
    constexpr int kLanes = kIsComplex<Point> ? 1 : Bundle<T>::kLines;
    parallelFor((from.count + kLanes - 1) / kLanes, (12 + 4 * kLanes) * room,
                [&](int64_t begin, int64_t end) {
                  Tensor memory(dtypeFor<std::complex<T>>(), {room + fourier.scratchSize(), kLanes});
                  for (int64_t first = begin * kLanes; first < end * kLanes; first += kLanes) {
                    from.template copy<kLanes, false>(first, memory.data<T>());
                    transform(memory.data<Point>(), memory.data<Point>() + room);
                    to.template copy<kLanes, true>(first, memory.data<T>());
                  }
                });
  };
  if (2 * from.count > Bundle<T>::kLines && room <= kLongestBundled + 2)
    run.template operator()<Bundle<T>>();
  else
    run.template operator()<std::complex<T>>();
}

/// Transforms the axes in [from, to) in place.
template <class T>
void transformAxes(const Tensor& tensor, int from, int to, bool inverse) {
  for (int axis = from; axis < to; ++axis) {
    Lines<T> lines(tensor, axis);
    auto fourier = Fourier<T>::ofLength(lines.length);
    transformLines(lines, lines, *fourier, [&](auto* points, auto* scratch) {
      inverse ? fourier->inverse(points, scratch) : fourier->forward(points, scratch);
    });
  }
}

template <class T>
void transformRealRows(const Tensor& signal, const Tensor& spectrum) {
  requireType(spectrum, dtypeFor<std::complex<T>>());
  Lines<T> reals = Lines<T>(signal, signal.rank() - 1).inPairs();
  auto fourier = Fourier<T>::ofLength(reals.length);
  transformLines(reals, {spectrum, signal.rank() - 1}, *fourier, [&](auto* points, auto* scratch) {
    reals.parts == 2 ? fourier->forwardOfReals(points, scratch) : fourier->forward(points, scratch);
    points[0] = realPart(points[0]);
  });
}

template <class T>
void restoreRealRows(const Tensor& spectrum, const Tensor& signal) {
  Lines<T> reals = Lines<T>(signal, signal.rank() - 1).inPairs();
  auto fourier = Fourier<T>::ofLength(reals.length);
  transformLines({spectrum, signal.rank() - 1}, reals, *fourier, [&](auto* points, auto* scratch) {
    if (reals.parts == 2)
      return fourier->inverseToReals(points, scratch);
    points[0] = realPart(points[0]);
    for (int64_t k = 1; 2 * k < reals.length; ++k)
      points[reals.length - k] = conjugate(points[k]);
    fourier->inverse(points, scratch);
  });
}

void requireAxes(const Tensor& input, int axes) {
  require(input.rank() >= axes, "Input must have rank of at least ", axes, " but got: ", input.shape());
}

template <int Axes, bool Inverse>
void complexTransform(KernelCall& call) {
  requireAxes(call.input(0), Axes);
  Tensor& result = call.setOutput(0, call.take(0));
  result.makeWritable();
  if (result.size() > 0)
    dispatch<kComplexes>(result.dtype(), [&]<class Complex>() {
      transformAxes<typename Complex::value_type>(result, result.rank() - Axes, result.rank(), Inverse);
    });
}

template <int Axes, bool Inverse>
void realTransform(KernelCall& call) {
  const Tensor& input = call.input(0);
  requireAxes(input, Axes);
  Shape lengths = shapeIn(call.input(1), "fft_length");
  require(lengths.rank() == Axes, "fft_length must have shape [", Axes, "]");
  int first = input.rank() - Axes, last = input.rank() - 1;
  Shape signalShape = input.shape().slice(0, first).append(lengths), spectrumShape = signalShape;
  spectrumShape[last] = signalShape[last] ? signalShape[last] / 2 + 1 : 0;
  const Shape& needed = Inverse ? spectrumShape : signalShape;
  for (int axis = first; axis <= last; ++axis)
    require(input.dim(axis) == 0 || input.dim(axis) >= needed[axis], "Input dimension ", axis,
            " must have length of at least ", needed[axis], " but got: ", input.dim(axis));

  Tensor& result = call.output(0, Inverse ? signalShape : spectrumShape);
  if (input.size() == 0 || result.size() == 0)
    return zeroElements(result.dtype(), result.data(), result.size());
  Tensor cropped = input.shape() == needed ? call.take(0) : selected(input, needed, stridesOf(input.shape()));
  dispatch<kFloats>(Inverse ? result.dtype() : cropped.dtype(), [&]<class T>() {
    if (Inverse) {
      requireType(cropped, dtypeFor<std::complex<T>>());
      if (Axes > 1)
        cropped.makeWritable();
      transformAxes<T>(cropped, first, last, true);
      restoreRealRows<T>(cropped, result);
    } else {
      transformRealRows<T>(cropped, result);
      transformAxes<T>(result, first, last, false);
    }
  });
}

} // namespace

KernelTable signalKernels() {
  static constexpr Kernel kTable[] = {
      {"FFT", complexTransform<1, false>},   {"IFFT", complexTransform<1, true>},
      {"FFT2D", complexTransform<2, false>}, {"IFFT2D", complexTransform<2, true>},
      {"FFT3D", complexTransform<3, false>}, {"IFFT3D", complexTransform<3, true>},
      {"RFFT", realTransform<1, false>},     {"IRFFT", realTransform<1, true>},
      {"RFFT2D", realTransform<2, false>},   {"IRFFT2D", realTransform<2, true>},
      {"RFFT3D", realTransform<3, false>},   {"IRFFT3D", realTransform<3, true>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
