#pragma once

#include "Compute.h"

namespace tensorspool::runtime {

#if defined(__x86_64__)
template <class Body>
[[gnu::target("avx512f,avx512vl,avx512dq,avx512bw,fma"), clang::min_vector_width(512),
  gnu::flatten]] void withAvx512(const Body& body) {
  body();
}
#endif

/// vectorised(), with a third copy for AVX-512. That pays only for long loops that stay in the cache.
template <class T, class Body>
void widelyVectorised(const Body& body) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("x86-64-v4"))
    return withAvx512(body);
#endif
  vectorised<T>(body);
}

} // namespace tensorspool::runtime
