#if defined(__x86_64__)
#include "Tiles.h"

#include <immintrin.h>

namespace tensorspool::runtime::products {
namespace {

struct DotOfPairs {
  [[gnu::always_inline]] static __m512 addProduct(__m512 sum, float a, __m512 b) {
    return _mm512_dpbf16_ps(sum, __builtin_bit_cast(__m512bh, _mm512_set1_ps(a)),
                            __builtin_bit_cast(__m512bh, b));
  }
};

} // namespace

constinit const Routines<float> kAvx512Pairs = Tiles<float, 64, 32, DotOfPairs>::stridedRoutines();

} // namespace tensorspool::runtime::products
#endif
