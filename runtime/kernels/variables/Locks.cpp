// The locks of a tf.CriticalSection. Like a variable, its mutex is TensorFlow's, and shared with other
// threads.
#include "Families.h"

namespace tensorspool::runtime {

KernelTable lockKernels() {
  static constexpr auto kOnHost = [](KernelCall& call) { call.runOnHost(); };
  static constexpr Kernel kTable[] = {{"MutexLock", kOnHost}, {"ConsumeMutexLock", kOnHost}};
  return kTable;
}

} // namespace tensorspool::runtime
