// The FFT ops, over the last one, two or three axes.
#include "Fourier.h"
#include "common/Compute.h"
#include "common/Copy.h"

namespace tensorspool::runtime {
namespace {

/// Calls `body(line, buffer, scratch)` for each line. `buffer` has room for `length` elements.
template <class T, class Body>
void forEachLine(int64_t count, int64_t length, const Fourier<T>& fourier, const Body& body) {
  parallelFor(count, 16 * length, [&](int64_t begin, int64_t end) {
    using Complex = std::complex<T>;
    Tensor memory(dtypeFor<Complex>(), {length + fourier.scratchSize()});
    for (int64_t line = begin; line < end; ++line)
      body(line, memory.data<Complex>(), memory.data<Complex>() + length);
  });
}

/// Transforms the axes in [from, to) in place.
template <class T>
void transformAxes(const Tensor& tensor, int from, int to, bool inverse) {
  using Complex = std::complex<T>;
  for (int axis = from; axis < to; ++axis) {
    int64_t length = tensor.dim(axis), stride = sizeFromAxis(tensor.shape(), axis + 1);
    auto fourier = Fourier<T>::ofLength(length);
    forEachLine(tensor.size() / length, length, *fourier,
                [&](int64_t line, Complex* buffer, Complex* scratch) {
                  Complex* first = tensor.data<Complex>() + line / stride * stride * length + line % stride;
                  for (int64_t i = 0; stride > 1 && i < length; ++i)
                    buffer[i] = first[i * stride];
                  Complex* values = stride > 1 ? buffer : first;
                  inverse ? fourier->inverse(values, scratch) : fourier->forward(values, scratch);
                  for (int64_t i = 0; stride > 1 && i < length; ++i)
                    first[i * stride] = buffer[i];
                });
  }
}

template <class T>
void transformRealRows(const Tensor& signal, const Tensor& spectrum) {
  using Complex = std::complex<T>;
  int64_t length = signal.dim(signal.rank() - 1), terms = length / 2 + 1;
  auto fourier = Fourier<T>::ofLength(length % 2 ? length : length / 2);
  forEachLine(signal.size() / length, length, *fourier, [&](int64_t line, Complex* buffer, Complex* scratch) {
    const T* reals = numbers<T>(signal) + line * length;
    Complex* row = numbers<Complex>(spectrum) + line * terms;
    if (length % 2 == 0)
      return fourier->forwardOfReals(reals, row, scratch);
    std::copy_n(reals, length, buffer);
    fourier->forward(buffer, scratch);
    std::copy_n(buffer, terms, row);
    row[0].imag(0);
  });
}

template <class T>
void restoreRealRows(const Tensor& spectrum, const Tensor& signal) {
  using Complex = std::complex<T>;
  int64_t length = signal.dim(signal.rank() - 1), terms = length / 2 + 1;
  auto fourier = Fourier<T>::ofLength(length % 2 ? length : length / 2);
  forEachLine(signal.size() / length, length, *fourier, [&](int64_t line, Complex* buffer, Complex* scratch) {
    const Complex* row = numbers<Complex>(spectrum) + line * terms;
    T* reals = numbers<T>(signal) + line * length;
    if (length % 2 == 0)
      return fourier->inverseToReals(row, reals, scratch);
    buffer[0] = row[0].real();
    for (int64_t k = 1; k < length; ++k)
      buffer[k] = k < terms ? row[k] : std::conj(row[length - k]);
    fourier->inverse(buffer, scratch);
    for (int64_t i = 0; i < length; ++i)
      reals[i] = buffer[i].real();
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
