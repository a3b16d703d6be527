#include "../../runtime/gemm/Tiles.h"
#include "tensorspool/runtime/Threads.h"

#include <algorithm>
#include <cmath>
#include <gtest/gtest.h>
#include <random>
#include <sys/mman.h>

namespace tensorspool::runtime::products {
namespace {

/// A matrix of small whole numbers, so that every order of summation is exact. Its gaps hold NaN, and its
/// last element lies just before an inaccessible page.
template <class T>
class Matrix {
public:
  Matrix(int64_t rows, int64_t columns, int64_t rowStride, int64_t columnStride, std::mt19937& random)
      : size(rows * columns == 0 ? 0 : (rows - 1) * rowStride + (columns - 1) * columnStride + 1),
        rowStride_(rowStride), columnStride_(columnStride), bytes_((size * sizeof(T) / kPage + 2) * kPage),
        pages_(static_cast<char*>(
            mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(pages_ + bytes_ - kPage, kPage, PROT_NONE);
    std::fill_n(data(), size, NAN);
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t j = 0; j < columns; ++j)
        at(i, j) = static_cast<int>(random() % 17) - 8;
  }
  Matrix(const Matrix&) = delete;
  ~Matrix() { munmap(pages_, bytes_); }

  /// Row-major, column-major or neither, with or without gaps.
  static Matrix inAnyLayout(int64_t rows, int64_t columns, std::mt19937& random) {
    int64_t gap = random() % 2 * 3, layout = random() % 5;
    if (layout < 2)
      return {rows, columns, columns + gap, 1, random};
    if (layout < 4)
      return {rows, columns, 1, rows + gap, random};
    return {rows, columns, 2 * columns + gap, 2, random};
  }

  T* data() const { return reinterpret_cast<T*>(pages_ + bytes_ - kPage) - size; }
  T& at(int64_t i, int64_t j) const { return data()[i * rowStride_ + j * columnStride_]; }
  MatrixView<T> view() const { return {data(), rowStride_, columnStride_}; }

  const int64_t size;

private:
  static constexpr int64_t kPage = 1 << 16;
  int64_t rowStride_, columnStride_, bytes_;
  char* pages_;
};

template <class T>
void checkProduct(int64_t m, int64_t n, int64_t k, std::mt19937& random) {
  auto a = Matrix<T>::inAnyLayout(m, k, random), b = Matrix<T>::inAnyLayout(k, n, random);
  int64_t stride = n + random() % 2;
  Matrix<T> c(m, n, stride, 1, random);
  std::vector<T> product(c.size, NAN), before(c.data(), c.data() + c.size);
  for (int64_t i = 0; i < m; ++i)
    for (int64_t j = 0; j < n; ++j) {
      T sum = 0;
      for (int64_t p = 0; p < k; ++p)
        sum += a.at(i, p) * b.at(p, j);
      product[i * stride + j] = sum;
    }
  Ref<Object> packed = packRight(k, n, b.view());
  // The same elements of a, by their offsets.
  std::vector<int64_t> rows(m), columns(k);
  for (int64_t i = 0; i < m; ++i)
    rows[i] = i * a.view().rowStride;
  for (int64_t p = 0; p < k; ++p)
    columns[p] = p * a.view().columnStride;
  for (std::string_view way : {"plain", "packed", "gathered"})
    for (bool accumulate : {false, true}) {
      accumulate ? std::ranges::copy(before, c.data()).out : std::fill_n(c.data(), c.size, NAN);
      if (way == "packed")
        gemmPacked(m, a.view(), *packed, c.data(), stride, accumulate);
      else if (way == "gathered")
        gemmGathered<T>(m, n, k, {a.data(), rows.data(), columns.data()}, b.view(), c.data(), stride,
                        accumulate);
      else
        gemm(m, n, k, a.view(), b.view(), c.data(), stride, accumulate);
      for (int64_t i = 0; i < c.size; ++i)
        if (T expected = product[i] + (accumulate ? before[i] : 0);
            c.data()[i] != expected && !(std::isnan(expected) && std::isnan(c.data()[i])))
          FAIL() << m << " x " << k << " x " << n << ", " << way << ", accumulate " << accumulate
                 << ": element " << i << " is " << c.data()[i] << ", not " << expected;
    }
}

TEST(HalfWeights, AreTakenOnlyWhereNothingIsLost) {
  if (instructionSet() == &kBaseline)
    GTEST_SKIP() << "This CPU converts no vectors";
  constexpr int64_t m = 11, n = 300, k = 70;
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  // Fits both 16-bit dtypes, bfloat16 alone, float16 alone, and neither.
  for (float last : {1.0F, 0x1p17F, 257.0F, 4097.0F})
    for (int trial = 0; trial < 6; ++trial) {
      auto a = Matrix<float>::inAnyLayout(m, k, random), b = Matrix<float>::inAnyLayout(k, n, random);
      b.at(k - 1, n - 1) = last;
      Ref<Object> packed = packAsHalves(k, n, b.view());
      ASSERT_EQ(static_cast<bool>(packed), last != 4097);
      if (!packed)
        continue;
      std::vector<float> got(m * n, 1), expected = got;
      ASSERT_TRUE(gemmByHalves(m, a.view(), *packed, got.data(), n, trial % 2));
      gemm(m, n, k, a.view(), b.view(), expected.data(), n, trial % 2);
      EXPECT_EQ(got, expected);
    }
}

struct Width {
  const char* name;
  const InstructionSet* set;
  bool available = true;
};

/// AVX-512's tiles, in instructions that any CPU has.
constexpr InstructionSet kEmulatedAvx512 = makeInstructionSet<64, 32>();

const Width kWidths[] = {
    {"Baseline", &kBaseline},
    {"EmulatedAvx512", &kEmulatedAvx512},
#if defined(__x86_64__)
    {"Avx2", &kAvx2, instructionSet() != &kBaseline},
    {"Avx512", &kAvx512, instructionSet() == &kAvx512},
#endif
};

class Gemm : public testing::TestWithParam<Width> {
protected:
  void SetUp() override {
    if (!GetParam().available)
      GTEST_SKIP() << "this CPU lacks these instructions";
    instructionSet() = GetParam().set;
    setThreadCount(3);
  }
  void TearDown() override {
    instructionSet() = native_;
    setThreadCount(0);
  }

  void check(int64_t m, int64_t n, int64_t k) {
    checkProduct<float>(m, n, k, random);
    checkProduct<double>(m, n, k, random);
  }

  std::mt19937 random{1}; // NOLINT(bugprone-random-generator-seed)

private:
  const InstructionSet* native_ = instructionSet();
};

TEST_P(Gemm, EveryTileShape) {
  for (int64_t m = 0; m <= 13; ++m)
    for (int64_t n = 0; n <= 130 && !HasFailure(); n += n < 34 ? 1 : 12)
      check(m, n, random() % 20);
}

TEST_P(Gemm, ShapesAcrossBlocksAndThreads) {
  constexpr int64_t kSizes[] = {1, 1, 1, 2, 3, 5, 17, 32, 63, 130, 203, 257, 421, 768};
  for (int done = 0; done < 200 && !HasFailure();) {
    auto draw = [&] { return kSizes[random() % std::size(kSizes)]; };
    if (int64_t m = draw(), n = draw(), k = draw(); m * n * k < 5'000'000)
      check(m, n, k), ++done;
  }
}

TEST_P(Gemm, FewRowsTimesLargeWeights) { checkProduct<double>(7, 4101, 257, random); }

TEST_P(Gemm, SmallResultsOfLongSums) {
  check(13, 70, 1025);
  check(5, 3, 9001);
}

TEST_P(Gemm, GridsOfManyThreads) {
  for (int threads : {4, 6, 16}) {
    setThreadCount(threads);
    checkProduct<float>(211, 333, 70, random);
  }
}

TEST_P(Gemm, RoundsTheSameOnAnyNumberOfThreads) {
  std::vector<float> values(400 * 400);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
  for (auto [m, n] :
       {std::pair{1, 397}, {2, 397}, {7, 397}, {397, 1}, {397, 9}, {217, 70}, {41, 9}, {389, 397}})
    for (MatrixView<float> b :
         {MatrixView<float>{values.data(), 400, 1}, MatrixView<float>{values.data(), 1, 400}}) {
      auto compute = [&](int threads) {
        setThreadCount(threads);
        std::vector<float> c(m * n);
        gemm(m, n, 399, MatrixView<float>{values.data(), 400, 1}, b, c.data(), n);
        return c;
      };
      std::vector<float> alone = compute(1);
      for (int threads : {2, 3, 5, 2, 3, 5, 16})
        ASSERT_TRUE(compute(threads) == alone) << m << " x " << n << " on " << threads;
    }
}

TEST_P(Gemm, AllocatesNothingForTheShapesOfALoopStep) {
  std::vector<float> a(32 * 256), b(256 * 256), c(32 * 256);
  int64_t before = counters().allocations;
  for (int64_t m : {1, 4, 32}) {
    gemm<float>(m, 256, 256, {a.data(), 256, 1}, {b.data(), 256, 1}, c.data(), 256);
    gemm<float>(m, 256, 256, {a.data(), 256, 1}, {b.data(), 1, 256}, c.data(), 256);
  }
  EXPECT_EQ(counters().allocations, before);
}

INSTANTIATE_TEST_SUITE_P(Widths, Gemm, testing::ValuesIn(kWidths),
                         [](const auto& info) { return info.param.name; });

} // namespace
} // namespace tensorspool::runtime::products
