// Debian's LLVM takes its random numbers from `arc4random`, which Ubuntu 22.04's C library lacks. The linker
// sends those calls here.
#include <cstdint>
#include <random>

extern "C" uint32_t __wrap_arc4random() { // NOLINT(bugprone-reserved-identifier)
  return std::random_device()();
}
