// TensorFlow drops its kernels at `tf.random.set_seed` and Keras's `clear_session`, so that seeded ops start
// again. Ours follow, by means of a kernel in that cache which does nothing but notice its own end.
#pragma once

#include <cstdint>

namespace tensorspool::interop {

void registerKernelWatch();
/// A number that changes whenever TensorFlow has dropped its kernels. Needs the GIL.
int64_t kernelGeneration();

} // namespace tensorspool::interop
