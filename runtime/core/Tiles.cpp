#include "Tiles.h"

#include "tensorspool/runtime/Threads.h"

#include <chrono>
#include <mutex>

namespace tensorspool::runtime {
namespace {

/// The lists that one range of tiles has appended rows to.
struct Appended {
  int64_t firstTile;
  std::vector<Tensor> lists;
};

/// One list with the rows of all ranges.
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
  // Each thread mostly gets the ranges that it ran, whose rows are in its cache and whose memory is from its
  // pool.
  parallelFor(std::ssize(ranges) - 1, kSmallestPiece, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index)
      move(index + 1);
  });
  return handleOf(List::ofRows(std::move(rows), declared));
}

/// Even a tile without effects may need the host: for a model's table, or an image that only TensorFlow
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

bool runTiles(Frame& frame, Part part, void* record, const Tiles& tiles) {
  std::span<const int64_t> listSlots(&tiles.listCount + 1, tiles.listCount);
  std::vector<Appended> ranges;
  std::mutex mutex;
  std::atomic<bool> hasFailed = false;
  HostInTurns host(frame.host);
  auto run = [&](int64_t begin, int64_t end) {
    std::vector<Tensor> slots(tiles.callsNothing ? 0 : frame.program.image().slotCount);
    for (size_t slot = 0; slot < slots.size(); ++slot)
      if (frame.slots[slot].owner())
        slots[slot] = frame.slots[slot];
    std::optional<Buffer> privateMemory;
    if (tiles.privateBytes > 0)
      privateMemory.emplace(DType::UInt8, tiles.privateBytes);
    Frame::run(frame.program, slots, {.host = frame.host ? &host : nullptr, .interrupt = frame.interrupt},
               [&](Frame* own) {
                 own->privateMemory = privateMemory ? privateMemory->data() : nullptr;
                 part(own, record, begin, end);
               });
    if (listSlots.empty())
      return;
    Appended range{begin};
    for (int64_t slot : listSlots)
      range.lists.push_back(std::move(slots[slot]));
    std::scoped_lock lock(mutex);
    ranges.push_back(std::move(range));
  };
  auto attempt = [&](int64_t begin, int64_t end) {
    try {
      if (!hasFailed.load(std::memory_order_relaxed))
        run(begin, end);
    } catch (...) {
      if (tiles.raises)
        throw;
      hasFailed = true;
    }
  };

  int64_t first = 0, cycles = tiles.cycles;
  if (cycles == 0 && tiles.count > 0) {
    auto start = std::chrono::steady_clock::now();
    attempt(0, ++first);
    // A cycle for each nanosecond, since the first tile is the slowest.
    cycles = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count() + 1;
  }
  // Each range grows lists of its own, so with lists there is only one for each thread.
  int64_t rest = tiles.count - first,
          items = listSlots.empty() ? rest : std::min<int64_t>(rest, threadCount());
  auto boundary = [&](int64_t item) { return first + rest / items * item + rest % items * item / items; };
  parallelFor(items, cycles * (rest / std::max<int64_t>(items, 1)),
              [&](int64_t begin, int64_t end) { attempt(boundary(begin), boundary(end)); });

  std::ranges::sort(ranges, {}, &Appended::firstTile);
  for (size_t which = 0; which < listSlots.size() && !ranges.empty(); ++which)
    frame.slots[listSlots[which]] = joined(ranges, which);
  return !hasFailed;
}

} // namespace tensorspool::runtime
