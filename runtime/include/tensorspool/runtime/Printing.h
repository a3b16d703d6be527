#pragma once

#include <atomic>

namespace tensorspool::runtime {

/// Whether PrintV2 is the Host's to run, as in a notebook, whose cells do not show the process's own streams.
inline std::atomic<bool> hostPrints = false;

} // namespace tensorspool::runtime
