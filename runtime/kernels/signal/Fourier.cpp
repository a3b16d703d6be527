// Stockham's self-sorting passes for small factors, and Bluestein's convolution for the other lengths.
#include "Fourier.h"

#include "Bundle.h"

#include <numbers>

namespace tensorspool::runtime {
namespace {

constexpr int kLargestFactor = 13;
constexpr size_t kTablesKept = 8;

/// One pass: `stride` interleaved transforms of `radix * count` points each become `radix` times as many of
/// `count` points. `Radix` is 0 where it is known only at run time.
template <int Radix, class Point, class Complex>
[[gnu::always_inline]] inline void pass(const Point* __restrict from, Point* __restrict to,
                                        const Complex* roots, int64_t count, int64_t stride,
                                        int radix = Radix) {
  int64_t apart = count * stride;
  for (int64_t p = 0; p < count; ++p, from += stride, to += radix * stride) {
    Complex twiddles[kLargestFactor];
    for (int k = 1; k < radix; ++k)
      twiddles[k] = roots[2 * p * k * stride];
    for (int64_t q = 0; q < stride; ++q) {
      auto in = [&](int j) __attribute__((always_inline)) -> const Point& { return from[q + j * apart]; };
      auto out = [&](int k, const Point& value) __attribute__((always_inline)) {
        to[q + k * stride] = k ? times(value, twiddles[k]) : value;
      };
      if constexpr (Radix == 2) {
        out(0, in(0) + in(1));
        out(1, in(0) - in(1));
      } else if constexpr (Radix == 4) {
        Point even = in(0) + in(2), odd = in(1) + in(3), straight = in(0) - in(2),
              turned = timesMinusI(in(1) - in(3));
        out(0, even + odd);
        out(1, straight + turned);
        out(2, even - odd);
        out(3, straight - turned);
      } else {
        // Terms j and radix - j have conjugate roots, and so do results k and radix - k.
        Point total = in(0);
        for (int k = 1; 2 * k < radix; ++k) {
          total = total + (in(k) + in(radix - k));
          Point cosines = in(0), sines{};
          for (int j = 1; 2 * j < radix; ++j) {
            Complex root = roots[2 * apart * (j * k % radix)];
            cosines = cosines + (in(j) + in(radix - j)) * root.real();
            sines = sines + (in(j)-in(radix - j)) * root.imag();
          }
          out(k, cosines - timesMinusI(sines));
          out(radix - k, cosines + timesMinusI(sines));
        }
        out(0, total);
      }
    }
  }
}

} // namespace

template <class T>
std::shared_ptr<const Fourier<T>> Fourier<T>::ofLength(int64_t length) {
  thread_local std::vector<std::shared_ptr<const Fourier>> kept;
  for (const auto& tables : kept)
    if (tables->length_ == length)
      return tables;
  auto tables = std::make_shared<const Fourier>(length);
  if (kept.size() == kTablesKept)
    kept.erase(kept.begin());
  return kept.emplace_back(tables);
}

template <class T>
Fourier<T>::Fourier(int64_t length) : length_(length), roots_(2 * length) {
  for (int64_t k = 0; k < length; ++k) {
    roots_[k] = 2 * k == length ? Complex(0, -1) : Complex(std::polar(1.0, -std::numbers::pi * k / length));
    roots_[k + length] = -roots_[k];
  }
  int64_t rest = length;
  for (int factor : {4, 2, 3, 5, 7, 11, kLargestFactor})
    for (; rest % factor == 0; rest /= factor)
      factors_.push_back(factor);
  if (rest == 1)
    return;

  auto paddedLength = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
  padded_ = std::make_shared<const Fourier>(paddedLength);
  chirpSpectrum_.resize(paddedLength);
  for (int64_t k = 0; k < length; ++k) {
    chirp_.push_back(roots_[k * k % (2 * length)]);
    chirpSpectrum_[k] = chirpSpectrum_[(paddedLength - k) % paddedLength] = std::conj(chirp_[k]);
  }
  std::vector<Complex> scratch(padded_->scratchSize());
  padded_->forward(chirpSpectrum_.data(), scratch.data());
}

template <class T>
int64_t Fourier<T>::scratchSize() const {
  return padded_ ? 2 * padded_->length_ : length_;
}

template <class T>
template <class Point>
void Fourier<T>::transformByFactors(Point* values, Point* scratch) const {
  vectorised<T>([&] {
    Point *from = values, *to = scratch;
    int64_t count = length_, stride = 1;
    for (int radix : factors_) {
      count /= radix;
      if (radix == 4)
        pass<4>(from, to, roots_.data(), count, stride);
      else if (radix == 2)
        pass<2>(from, to, roots_.data(), count, stride);
      else if (radix == 3)
        pass<3>(from, to, roots_.data(), count, stride);
      else if (radix == 5)
        pass<5>(from, to, roots_.data(), count, stride);
      else
        pass<0>(from, to, roots_.data(), count, stride, radix);
      stride *= radix;
      std::swap(from, to);
    }
    if (from != values)
      std::copy_n(from, length_, values);
  });
}

template <class T>
template <class Point>
void Fourier<T>::transformByConvolution(Point* values, Point* scratch) const {
  int64_t paddedLength = padded_->length_;
  auto multiply = [](Point* to, const Point* from, const std::vector<Complex>& factors) {
    vectorised<T>([&] {
#pragma clang loop interleave_count(1) unroll(disable)
      for (size_t k = 0, count = factors.size(); k < count; ++k)
        to[k] = times(from[k], factors[k]);
    });
  };
  multiply(scratch, values, chirp_);
  std::fill(scratch + length_, scratch + paddedLength, Point{});
  padded_->forward(scratch, scratch + paddedLength);
  multiply(scratch, scratch, chirpSpectrum_);
  padded_->inverse(scratch, scratch + paddedLength);
  multiply(values, scratch, chirp_);
}

template <class T>
template <class Point>
void Fourier<T>::forward(Point* values, Point* scratch) const {
  padded_ ? transformByConvolution(values, scratch) : transformByFactors(values, scratch);
}

template <class T>
template <class Point>
void Fourier<T>::inverse(Point* values, Point* scratch) const {
  forward(values, scratch);
  vectorised<T>([&] {
    T scale = T(1) / length_;
    values[0] = values[0] * scale;
    for (Point *low = values + 1, *high = values + length_ - 1; low <= high; ++low, --high) {
      Point first = *low * scale, second = *high * scale;
      *low = second;
      *high = first;
    }
  });
}

// Pairs of real numbers are transformed as complex ones. The spectra of the even and the odd samples are
// then told apart by their symmetry.
template <class T>
template <class Point>
void Fourier<T>::forwardOfReals(Point* values, Point* scratch) const {
  forward(values, scratch);
  Point evens = realPart(values[0]), odds = realPart(timesMinusI(values[0]));
  values[0] = evens + odds;
  values[length_] = evens - odds;
  vectorised<T>([&] {
    for (int64_t k = 1; 2 * k <= length_; ++k) {
      Point low = values[k], high = conjugate(values[length_ - k]);
      Point even = (low + high) * T(0.5), odd = times(timesMinusI(low - high), roots_[k]) * T(0.5);
      values[length_ - k] = conjugate(even - odd);
      values[k] = even + odd;
    }
  });
}

template <class T>
template <class Point>
void Fourier<T>::inverseToReals(Point* values, Point* scratch) const {
  Point first = realPart(values[0]), last = realPart(values[length_]);
  values[0] = (first + last - timesMinusI(first - last)) * T(0.5);
  vectorised<T>([&] {
    for (int64_t k = 1; 2 * k <= length_; ++k) {
      Point low = values[k], high = conjugate(values[length_ - k]);
      Point even = (low + high) * T(0.5), odd = timesMinusI(times(low - high, std::conj(roots_[k]))) * T(0.5);
      values[length_ - k] = conjugate(even + odd);
      values[k] = even - odd;
    }
  });
  inverse(values, scratch);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define INSTANTIATE(T, Point)                                                                                \
  template void Fourier<T>::forward(Point*, Point*) const;                                                   \
  template void Fourier<T>::inverse(Point*, Point*) const;                                                   \
  template void Fourier<T>::forwardOfReals(Point*, Point*) const;                                            \
  template void Fourier<T>::inverseToReals(Point*, Point*) const
// NOLINTEND(bugprone-macro-parentheses)
template class Fourier<float>;
template class Fourier<double>;
INSTANTIATE(float, Complex64);
INSTANTIATE(double, Complex128);
INSTANTIATE(float, Bundle<float>);
INSTANTIATE(double, Bundle<double>);

} // namespace tensorspool::runtime
