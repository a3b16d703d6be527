#include "Context.h"

#include "tensorspool/runtime/Error.h"

#include <algorithm>
#include <bit>

namespace tensorspool::runtime::cuda {
namespace {

constexpr int kOldestMajorVersion = 7;
/// When a new size is asked for, more spare memory than this goes back to the driver, for other libraries.
constexpr int64_t kMostSpareBytes = int64_t{1} << 30;
constexpr int64_t kMostBytes = int64_t{1} << 56;

/// One of eight sizes for each power of two, so that a block serves again when shapes vary.
int64_t roundedUp(int64_t bytes) {
  int64_t step = std::max<int64_t>(std::bit_floor<uint64_t>(bytes) / 8, kSmallestBlock);
  return (std::max<int64_t>(bytes, 1) + step - 1) / step * step;
}

} // namespace

Context& Context::of(int device) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, Context*>;
  driver(); // A forked child must not wait for the mutex.
  std::scoped_lock lock(mutex);
  Context*& context = contexts[device];
  return *(context = context ? context : new Context(device));
}

Context::Context(int device) {
  int count = 0, handle = 0, major = 0, minor = 0;
  driver().countDevices(&count);
  if (device >= count)
    fail(Code::FailedPrecondition, "There is no device \"cuda:", device, "\". NVIDIA's driver finds ", count,
         count == 1 ? " GPU" : " GPUs");
  driver().device(&handle, device);
  driver().attribute(&major, DeviceAttribute::MajorVersion, handle);
  driver().attribute(&minor, DeviceAttribute::MinorVersion, handle);
  if (major < kOldestMajorVersion)
    fail(Code::FailedPrecondition, "\"cuda:", device, "\" has compute capability ", major, ".", minor,
         ", and tensorspool needs ", kOldestMajorVersion, ".0 or later");
  driver().attribute(&multiprocessors, DeviceAttribute::Multiprocessors, handle);
  driver().retainPrimaryContext(&handle_, handle);
}

Context::Current::~Current() {
  Handle popped = nullptr;
  driver().popContext.attempt(&popped);
}

void Context::takeBackLent() {
  driver().waitForContext();
  spare_.merge(lent_);
}

void* Context::allocate(int64_t& bytes) {
  int64_t wanted = std::exchange(bytes, roundedUp(std::min(bytes, kMostBytes)));
  std::scoped_lock lock(mutex_);
  if (!spare_.contains(bytes) && lent_.contains(bytes))
    takeBackLent();
  if (auto spare = spare_.extract(bytes)) {
    spareBytes_ -= bytes;
    return spare.mapped();
  }
  auto freeSpares = [&] {
    takeBackLent();
    for (spareBytes_ = 0; !spare_.empty();)
      driver().free(spare_.extract(spare_.begin()).mapped());
  };
  if (spareBytes_ > kMostSpareBytes)
    freeSpares();
  void* block = nullptr;
  Status status = driver().allocate.attempt(&block, bytes);
  if (status == Status::OutOfMemory) {
    freeSpares();
    status = driver().allocate.attempt(&block, bytes);
  }
  if (status == Status::OutOfMemory)
    fail(Code::ResourceExhausted, "Out of memory on the GPU when allocating ", wanted, " bytes");
  check(status, driver().allocate.name);
  return block;
}

void Context::deallocate(void* block, int64_t bytes, bool wasLent) noexcept {
  if (isForkedChild())
    return;
  std::scoped_lock lock(mutex_);
  (wasLent ? lent_ : spare_).emplace(bytes, block);
  spareBytes_ += bytes;
}

Channel Context::takeChannel() {
  constexpr unsigned kMappedToDevice = 2, kWithoutTiming = 2;
  std::scoped_lock lock(mutex_);
  Channel channel{};
  if (!channels_.empty()) {
    channel = channels_.back();
    channels_.pop_back();
    return channel;
  }
  void* memory = nullptr;
  driver().allocatePinned(&memory, sizeof(Signals), kMappedToDevice);
  driver().addressOfPinned(&channel.onDevice, memory, 0);
  driver().createEvent(&channel.event, kWithoutTiming);
  channel.onHost = static_cast<Signals*>(memory);
  return channel;
}

void Context::giveBack(Channel channel) {
  std::scoped_lock lock(mutex_);
  channels_.push_back(channel);
}

Allocation::Allocation(Context& context, std::optional<int64_t> wanted)
    : context(context), bytes(wanted.value_or(0)), address(wanted ? context.allocate(bytes) : nullptr) {}

Allocation::~Allocation() {
  if (address)
    context.deallocate(address, bytes, wasLent);
}

} // namespace tensorspool::runtime::cuda
