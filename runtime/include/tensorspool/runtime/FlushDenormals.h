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
#elif defined(__aarch64__)
  FlushDenormals() { __builtin_arm_wsr64("fpcr", before_ | kFlush); }
  ~FlushDenormals() { __builtin_arm_wsr64("fpcr", before_); }

private:
  static constexpr unsigned long kFlush = 1UL << 24;
  unsigned long before_ = __builtin_arm_rsr64("fpcr");
#endif
};

} // namespace tensorspool::runtime
