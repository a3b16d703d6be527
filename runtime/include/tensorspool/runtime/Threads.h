#pragma once

#include <cstdint>
#include <functional>

namespace tensorspool::runtime {

/// How many threads a kernel may use, the caller's included. 0 means one per available core.
void setThreadCount(int count);
int threadCount();

/// Calls `body(begin, end)` on ranges that together cover [0, count). `cost` is roughly the cycles that one
/// item takes: work too small to gain from threads stays on the calling one. Rethrows what `body` throws.
void parallelFor(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body);

} // namespace tensorspool::runtime
