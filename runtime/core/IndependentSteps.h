#pragma once

#include "tensorspool/runtime/Abi.h"

namespace tensorspool::runtime {

/// See tensorspool_run_steps. Throws what a step raises.
void runSteps(Frame& frame, Part steps, void* record, int64_t count, std::span<const int64_t> appendedSlots);

} // namespace tensorspool::runtime
