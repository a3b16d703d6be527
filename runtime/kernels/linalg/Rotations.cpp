#include "Rotations.h"

#include "common/WideVectors.h"

namespace tensorspool::runtime {
namespace {

constexpr int64_t kMostSweepsPerValue = 60;
constexpr int kStripBytes = 256;

/// The rotation that takes (x, y) to (length, 0).
struct Givens {
  Givens(double x, double y) {
    double square = x * x + y * y;
    length = square > 1e-280 ? std::sqrt(square) : std::hypot(x, y);
    cosine = length == 0 ? 1 : x / length;
    sine = length == 0 ? 0 : y / length;
  }
  double length, cosine, sine;
};

/// The eigenvalue of [[a, b], [b, c]] that is nearer to c.
double wilkinsonShift(double a, double b, double c) {
  double half = (a - c) / 2;
  return b == 0      ? c
         : half == 0 ? c - std::abs(b)
                     : c - b * (b / (half + std::copysign(std::hypot(half, b), half)));
}

/// Calls `sweep(low, high)` on the last block with nothing negligible beside its diagonal, until there is
/// none.
template <class Sweep>
bool untilDiagonal(Band& band, const Sweep& sweep) {
  auto &d = band.diagonal, &e = band.beside;
  auto splitsAfter = [&](int64_t i) {
    double size = std::abs(d[i]) + std::abs(d[i + 1]);
    if (std::abs(e[i]) <= band.precision * (size + band.precision))
      e[i] = 0;
    return e[i] == 0;
  };
  int64_t sweepsLeft = kMostSweepsPerValue * std::ssize(d);
  for (int64_t high = std::ssize(d) - 1; high > 0;) {
    int64_t low = high;
    while (low > 0 && !splitsAfter(low - 1))
      --low;
    if (low == high)
      --high;
    else if (sweepsLeft-- == 0)
      return false;
    else
      sweep(low, high);
  }
  return true;
}

/// Where the diagonal has a zero, rotates away what is beside it, so that the matrix splits there.
void splitAtZero(Band& band, int64_t zero, int64_t low, int64_t high, Basis& left, Basis& right) {
  auto &d = band.diagonal, &e = band.beside;
  d[zero] = 0;
  bool alongRow = zero < high;
  double stray = std::exchange(e[zero - !alongRow], 0);
  for (int64_t step = alongRow ? 1 : -1, j = zero + step; j >= low && j <= high; j += step) {
    Givens turn(d[j], stray);
    d[j] = turn.length;
    (alongRow ? left : right).rotate(j, zero, turn.cosine, turn.sine);
    if (j != (alongRow ? high : low)) {
      stray = -turn.sine * e[j - !alongRow];
      e[j - !alongRow] *= turn.cosine;
    }
  }
}

} // namespace

Basis::Basis(DType dtype, int64_t order) : order_(order), height_(32 / sizeOf(dtype)) {
  if (order == 0)
    return;
  height_ *= order > 2 * height_ ? kStripBytes / 32 : 1;
  strips_ = Tensor::zeros(dtype, {(order + height_ - 1) / height_, order, height_});
  waiting_.reserve(std::min<size_t>(kMostWaiting, 2 * order * order));
  dispatch<kFloats>(dtype, [&]<class T>() {
    for (int64_t i = 0; i < order; ++i)
      strips_.data<T>()[indexOf(i, i)] = 1;
  });
}

/// A sweep hands a column from one rotation to the next, so that column stays in registers.
template <class T, int Vectors>
[[gnu::always_inline]] inline void Basis::rotateStrip(T* strip) const {
  using Lanes[[gnu::vector_size(Vectors == 1 ? 32 : 64)]] = T;
  auto* columns = reinterpret_cast<Lanes*>(strip);
  for (const Rotation *next = waiting_.data(), *end = next + waiting_.size(); next < end;) {
    int64_t held = next->i;
    Lanes carried[Vectors];
#pragma clang loop unroll(full)
    for (int row = 0; row < Vectors; ++row)
      carried[row] = columns[held * Vectors + row];
    for (; next < end && next->i == held; ++next) {
      T cosine = next->cosine, sine = next->sine;
      Lanes* first = columns + held * Vectors;
      held = next->j;
#pragma clang loop unroll(full)
      for (int row = 0; row < Vectors; ++row) {
        Lanes second = columns[held * Vectors + row];
        first[row] = cosine * carried[row] + sine * second;
        carried[row] = cosine * second - sine * carried[row];
      }
    }
#pragma clang loop unroll(full)
    for (int row = 0; row < Vectors; ++row)
      columns[held * Vectors + row] = carried[row];
  }
}

void Basis::settle() {
  if (waiting_.empty())
    return;
  dispatch<kFloats>(strips_.dtype(), [&]<class T>() {
    parallelFor(
        strips_.dim(0), std::ssize(waiting_) * height_ * sizeof(T) / 16, [&](int64_t begin, int64_t end) {
          for (int64_t index = begin; index < end; ++index)
            widelyVectorised<T>([&] {
              T* strip = strips_.data<T>() + index * order_ * height_;
              height_ * sizeof(T) == 32 ? rotateStrip<T, 1>(strip) : rotateStrip<T, kStripBytes / 64>(strip);
            });
        });
  });
  waiting_.clear();
}

bool diagonaliseSymmetric(Band& band, Basis& vectors) {
  double *d = band.diagonal.data(), *e = band.beside.data();
  return untilDiagonal(band, [&](int64_t low, int64_t high) {
    double x = d[low] - wilkinsonShift(d[high - 1], e[high - 1], d[high]), bulge = e[low];
    for (int64_t k = low; k < high; ++k) {
      auto [length, cosine, sine] = Givens(x, bulge);
      if (k > low)
        e[k - 1] = length;
      double moved = (d[k + 1] - d[k]) * sine + 2 * cosine * e[k];
      d[k] += sine * moved;
      d[k + 1] -= sine * moved;
      x = e[k] = cosine * moved - e[k];
      if (k + 1 < high) {
        bulge = sine * e[k + 1];
        e[k + 1] *= cosine;
      }
      vectors.rotate(k, k + 1, cosine, sine);
    }
  });
}

bool diagonaliseBidiagonal(Band& band, Basis& left, Basis& right) {
  double *d = band.diagonal.data(), *e = band.beside.data();
  return untilDiagonal(band, [&](int64_t low, int64_t high) {
    for (int64_t k = high; k >= low; --k)
      if (std::abs(d[k]) <= std::numeric_limits<double>::epsilon())
        return splitAtZero(band, k, low, high, left, right);
    double above = high - 1 > low ? e[high - 2] : 0, last = e[high - 1];
    double shift = wilkinsonShift(d[high - 1] * d[high - 1] + above * above, d[high - 1] * last,
                                  d[high] * d[high] + last * last);
    double x = d[low] * d[low] - shift, bulge = d[low] * e[low];
    for (int64_t k = low; k < high; ++k) {
      Givens columns(x, bulge);
      if (k > low)
        e[k - 1] = columns.length;
      double beside = columns.cosine * e[k] - columns.sine * d[k], next = columns.cosine * d[k + 1];
      Givens rows(columns.cosine * d[k] + columns.sine * e[k], columns.sine * d[k + 1]);
      d[k] = rows.length;
      x = e[k] = rows.cosine * beside + rows.sine * next;
      d[k + 1] = rows.cosine * next - rows.sine * beside;
      if (k + 1 < high) {
        bulge = rows.sine * e[k + 1];
        e[k + 1] *= rows.cosine;
      }
      right.rotate(k, k + 1, columns.cosine, columns.sine);
      left.rotate(k, k + 1, rows.cosine, rows.sine);
    }
  });
}

} // namespace tensorspool::runtime
