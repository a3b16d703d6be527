#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tensorspool::runtime {

/// While it lives, this thread takes denormal numbers as zero, as TensorFlow's CPU kernels do.
class FlushDenormals {
public:
#if defined(__x86_64__)
  FlushDenormals() { _mm_setcsr(before_ | kFlushResults | kFlushInputs); }
  ~FlushDenormals() { _mm_setcsr(before_); }

private:
  static constexpr unsigned kFlushResults = 0x8000, kFlushInputs = 0x40;
  unsigned before_ = _mm_getcsr();
#endif
};

} // namespace tensorspool::runtime
