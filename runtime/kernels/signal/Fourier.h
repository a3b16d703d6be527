// Discrete Fourier transforms of one length, for float and double.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

namespace tensorspool::runtime {

/// The tables for transforms of one length. Each takes O(n log n) time, whatever the length.
template <class T>
class Fourier {
public:
  using Complex = std::complex<T>;

  /// Each thread keeps the tables that it used last.
  static std::shared_ptr<const Fourier> ofLength(int64_t length);
  explicit Fourier(int64_t length);

  /// The elements of scratch memory that each transform below needs.
  int64_t scratchSize() const;
  /// In place. The inverse divides by the length.
  void forward(Complex* values, Complex* scratch) const;
  void inverse(Complex* values, Complex* scratch) const;

  /// Between twice this length of real numbers, and the first length + 1 terms of their spectrum.
  void forwardOfReals(const T* reals, Complex* spectrum, Complex* scratch) const;
  void inverseToReals(const Complex* spectrum, T* reals, Complex* scratch) const;

private:
  void transformByFactors(Complex* values, Complex* scratch) const;
  void transformByConvolution(Complex* values, Complex* scratch) const;

  int64_t length_;
  std::vector<Complex> roots_; ///< exp(-πik / length), for k < 2 length.
  std::vector<int> factors_;

  // For a length with a large prime factor.
  std::shared_ptr<const Fourier> padded_;
  std::vector<Complex> chirp_, chirpSpectrum_;
};

} // namespace tensorspool::runtime
