#include "IndependentSteps.h"

#include "tensorspool/runtime/Threads.h"

#include <chrono>
#include <mutex>

namespace tensorspool::runtime {
namespace {

/// The lists that one range of steps has appended rows to.
struct Appended {
  int64_t firstStep;
  std::vector<Tensor> lists;
};

/// One list with the rows of all ranges, of which the first is the first step alone.
Tensor joined(std::vector<Appended>& ranges, size_t which) {
  const List& first = listIn(ranges[0].lists[which]);
  std::vector<int64_t> starts{0};
  for (const Appended& range : ranges)
    starts.push_back(starts.back() + listIn(range.lists[which]).length());
  require(starts.back() <= INT32_MAX, "The items of an array have 2^31 rows or more in all");
  Tensor rows(first.dtype(), Shape{starts.back()}.append(first.denseShape()));
  Shape declared = first.declaredShape();
  int64_t rowBytes = first.denseShape().size() * sizeOf(rows.dtype());
  auto move = [&](int64_t index) {
    Tensor list = std::move(ranges[index].lists[which]);
    copyElements(DType::UInt8, rows.data() + starts[index] * rowBytes, listIn(list).dataAt(0),
                 listIn(list).length() * rowBytes);
  };
  move(0);
  // Each thread gets the range that it ran, whose rows are in its cache and whose memory is from its pool.
  parallelFor(std::ssize(ranges) - 1, kSmallestPiece, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index)
      move(index + 1);
  });
  return handleOf(List::ofRows(std::move(rows), declared));
}

/// Even a step without effects may need the host: for a model's table, or an image that only TensorFlow
/// decodes.
class HostInTurns final : public Host {
public:
  explicit HostInTurns(Host* host) : host_(host) {}
  void run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) override {
    std::scoped_lock lock(mutex_);
    host_->run(site, inputs, outputs);
  }

private:
  Host* host_;
  std::mutex mutex_;
};

} // namespace

void runSteps(Frame& frame, Part steps, void* record, int64_t count, std::span<const int64_t> appendedSlots) {
  if (count <= 0)
    return;
  std::vector<Appended> ranges;
  std::mutex mutex;
  HostInTurns host(frame.host);
  auto run = [&](int64_t begin, int64_t end) {
    std::vector<Tensor> slots(frame.program.image().slotCount);
    for (size_t slot = 0; slot < slots.size(); ++slot)
      if (frame.slots[slot].owner())
        slots[slot] = frame.slots[slot];
    Frame::run(frame.program, slots, {.host = frame.host ? &host : nullptr, .interrupt = frame.interrupt},
               [&](Frame* own) { steps(own, record, begin, end); });
    Appended range{begin};
    for (int64_t slot : appendedSlots)
      range.lists.push_back(std::move(slots[slot]));
    std::scoped_lock lock(mutex);
    ranges.push_back(std::move(range));
  };
  auto start = std::chrono::steady_clock::now();
  run(0, 1);
  // A cycle for each nanosecond, since the first step is the slowest.
  int64_t cycles = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  parallelFor(count - 1, cycles + 1, [&](int64_t begin, int64_t end) { run(begin + 1, end + 1); });

  std::ranges::sort(ranges, {}, &Appended::firstStep);
  for (size_t which = 0; which < appendedSlots.size(); ++which)
    frame.slots[appendedSlots[which]] = joined(ranges, which);
}

} // namespace tensorspool::runtime
