// From a generator's words to samples, using the words in TensorFlow's order so that the samples are its own.
#pragma once

#include "Philox.h"
#include "tensorspool/runtime/Tensor.h"

#include <bit>

namespace tensorspool::runtime {

/// A word as the fraction of a number in [1, 2), less one.
[[gnu::always_inline]] inline float uniformFloatOf(uint32_t word) {
  return std::bit_cast<float>(0x3f800000 | (word & 0x7fffff)) - 1;
}
/// The same of two words.
inline double uniformDoubleOf(const uint32_t* words) {
  return std::bit_cast<double>(uint64_t{0x3ff00000 | (words[0] & 0xfffff)} << 32 | words[1]) - 1;
}

/// `count` standard normal samples, a pair from each pair of words, with the CPU's widest vectors.
void normalsOf(const uint32_t* words, float* samples, int64_t count);

/// In [0, 1).
void fillUniform(Tensor& samples, Philox generator);
/// In [low, high), which is not empty.
void fillIntegers(Tensor& samples, Philox generator, int64_t low, int64_t high);
/// Any integer of the type.
void fillBits(Tensor& samples, Philox generator);
void fillNormal(Tensor& samples, Philox generator);
/// Within two standard deviations.
void fillTruncatedNormal(Tensor& samples, Philox generator);

/// The shape of `samples` ends in that of the parameters.
void fillGamma(Tensor& samples, Philox generator, const Tensor& alphas);
void fillPoisson(Tensor& samples, Philox generator, const Tensor& rates);
/// Both have the shape that `samples` ends in.
void fillBinomial(Tensor& samples, Philox generator, const Tensor& counts, const Tensor& chances);

/// How many proposals TensorFlow allows a sample of a normal distribution with bounds.
inline constexpr int64_t kMostProposals = 1000;
/// Means, standard deviations, lower bounds and upper bounds.
using BoundedNormals = std::array<Tensor, 4>;
/// The parameters have the shape that `samples` ends in.
void fillBoundedNormal(Tensor& samples, Philox generator, const BoundedNormals& parameters);
/// Each run of `length` samples has parameters of its own, or shares those that have one element.
void fillBoundedNormalRuns(Tensor& samples, Philox generator, const BoundedNormals& parameters,
                           int64_t length);

/// A row of classes for each row of logits.
void fillCategorical(Tensor& samples, Philox generator, const Tensor& logits);
/// The same rows in a random order.
Tensor shuffled(const Tensor& rows, Philox generator);

} // namespace tensorspool::runtime
