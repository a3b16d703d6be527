#pragma once

#include <cstdint>

namespace tensorspool::runtime {

/// The bytes that the calling thread has asked of allocate(). A kernel's every result and every copy of a
/// list is among them, so tests state the growth of time and memory in these terms.
struct Traffic {
  int64_t allocated = 0;
  int64_t held = 0; ///< Allocated here, less freed here.
  int64_t mostHeld = 0;
};
Traffic& traffic();

} // namespace tensorspool::runtime
