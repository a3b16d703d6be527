#pragma once

#include <cstdint>

namespace tensorspool::runtime {

/// `count` standard normal samples, a pair from each pair of random words, with the CPU's widest vectors.
void normalsOf(const uint32_t* words, float* samples, int64_t count);

} // namespace tensorspool::runtime
