#pragma once

#include "Driver.h"
#include "tensorspool/runtime/cuda/Launch.h"

#include <map>
#include <mutex>
#include <optional>

namespace tensorspool::runtime::cuda {

inline constexpr int64_t kSmallestBlock = 512;

/// What a launch needs to be heard from and waited for.
struct Channel {
  Signals* onHost;
  void* onDevice;
  Handle event;
};

/// A GPU's primary context, which other libraries of the process share, with the memory that we keep in it.
/// It is never destroyed, as the driver may be gone by the time that static objects are.
class Context {
public:
  static Context& of(int device);

  /// Makes the context the calling thread's current one for a while.
  class Current {
  public:
    explicit Current(const Context& context) { driver().pushContext(context.handle_); }
    Current(const Current&) = delete;
    ~Current();
  };

  /// The context must be current. `bytes` is rounded up to what the block holds.
  void* allocate(int64_t& bytes);
  /// Keeps the block for reuse. Work on other streams may still be pending on one that `wasLent`.
  void deallocate(void* block, int64_t bytes, bool wasLent) noexcept;

  Channel takeChannel();
  void giveBack(Channel channel);

  int multiprocessors = 0;

private:
  explicit Context(int device);
  void takeBackLent();

  Handle handle_ = nullptr;
  std::mutex mutex_;
  /// By size.
  std::multimap<int64_t, void*> spare_, lent_;
  int64_t spareBytes_ = 0;
  std::vector<Channel> channels_;
};

/// What keeps the memory of a tensor on a GPU alive.
struct Allocation final : Object {
  /// Without bytes, it stands for someone else's memory.
  explicit Allocation(Context& context, std::optional<int64_t> wanted = std::nullopt);
  Allocation(const Allocation&) = delete;
  ~Allocation() override;

  Context& context;
  int64_t bytes = 0;
  void* address = nullptr;
  bool wasLent = false;
};

struct Tally {
  std::atomic<int64_t> launches, bytesToDevice, bytesToHost, givenUp;
};
inline Tally tally;

} // namespace tensorspool::runtime::cuda
