// Discrete Fourier transforms of one length, for float and double.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

namespace tensorspool::runtime {

/// The tables for transforms of one length. Each takes O(n log n) time, whatever the length.
/// A `Point` is a complex number, or a Bundle of them.
template <class T>
class Fourier {
public:
  using Complex = std::complex<T>;

  /// Each thread keeps the tables that it used last.
  static std::shared_ptr<const Fourier> ofLength(int64_t length);
  explicit Fourier(int64_t length);

  /// The points of scratch memory that each transform below needs.
  int64_t scratchSize() const;
  /// In place. The inverse divides by the length.
  template <class Point>
  void forward(Point* values, Point* scratch) const;
  template <class Point>
  void inverse(Point* values, Point* scratch) const;

  /// In place, between twice this length of real numbers, in pairs, and the first length + 1 terms of their
  /// spectrum.
  template <class Point>
  void forwardOfReals(Point* values, Point* scratch) const;
  template <class Point>
  void inverseToReals(Point* values, Point* scratch) const;

private:
  template <class Point>
  void transformByFactors(Point* values, Point* scratch) const;
  template <class Point>
  void transformByConvolution(Point* values, Point* scratch) const;

  int64_t length_;
  std::vector<Complex> roots_; ///< exp(-πik / length), for k < 2 length.
  std::vector<int> factors_;

  // For a length with a large prime factor.
  std::shared_ptr<const Fourier> padded_;
  std::vector<Complex> chirp_, chirpSpectrum_;
};

} // namespace tensorspool::runtime
