#pragma once

#include <concepts>
#include <cstdint>
#include <functional>

namespace tensorspool::runtime {

/// How many threads a kernel may use, the caller's included. 0 means one per available core.
void setThreadCount(int count);
int threadCount();

/// A borrowed callable that takes (begin, end). Unlike a std::function, it never allocates.
class RangeBody {
public:
  RangeBody() = default;
  template <std::invocable<int64_t, int64_t> Body>
  RangeBody(const Body& body)
      : body_(&body), call_([](const void* body, int64_t begin, int64_t end) {
          (*static_cast<const Body*>(body))(begin, end);
        }) {}
  void operator()(int64_t begin, int64_t end) const { call_(body_, begin, end); }

private:
  const void* body_ = nullptr;
  void (*call_)(const void*, int64_t, int64_t) = nullptr;
};

/// Cycles of work that pay for moving a piece, and the data that it reads and writes, to another core.
inline constexpr int64_t kSmallestPiece = 12000;

/// Calls `body(begin, end)` on ranges that together cover [0, count). `cost` is roughly the cycles that one
/// item takes: work too small to gain from threads stays on the calling one. Rethrows what `body` throws.
///
/// Equal calls give each thread the same range when they can, so that its data stays in that core's cache.
/// The ranges can still differ from call to call, and results must not depend on them.
void parallelFor(int64_t count, int64_t cost, RangeBody body, int64_t smallestPiece = kSmallestPiece);

} // namespace tensorspool::runtime
