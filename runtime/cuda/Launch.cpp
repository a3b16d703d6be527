#include "tensorspool/runtime/cuda/Launch.h"

#include "Context.h"
#include "tensorspool/runtime/cuda/Device.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <thread>

namespace tensorspool::runtime::cuda {
namespace {

using namespace std::chrono_literals;

/// Further tiles wait for a team that has finished one. So the GPU evens out tiles of unequal length, and
/// every thread lives long enough to notice an interrupt.
constexpr int64_t kMostWaves = 8;
constexpr int64_t kMostRoundsOfFewBlocks = 8;
/// A kernel that ends sooner than this is waited for without sleeping.
constexpr auto kSpinTime = 2ms;
/// No GPU has this much, so asking for it ends the search for a capacity.
constexpr int64_t kLargestCapacity = int64_t{1} << 60;

/// What a kernel may outgrow.
struct Capacities {
  int64_t room = 32;
  /// The bytes of a team's part of each.
  std::vector<int64_t> workspaces;
};

struct Grid {
  int64_t blocks;
  int blockSize;
};

/// The Signals of one launch, from the context's stock. Pinned memory is slow to get.
class Line {
public:
  explicit Line(Context& context) : context_(context), channel_(context.takeChannel()) {
    std::memset(channel_.onHost, 0, sizeof(Signals));
  }
  Line(const Line&) = delete;
  ~Line() { context_.giveBack(channel_); }

  Signals& signals() const { return *channel_.onHost; }
  void* address() const { return channel_.onDevice; }

  /// For all that has been launched. The driver's own waits cannot be interrupted.
  void wait(const std::atomic<bool>* interrupt) const {
    driver().recordEvent(channel_.event, kStream);
    auto start = std::chrono::steady_clock::now();
    Status status;
    while ((status = driver().queryEvent.attempt(channel_.event)) == Status::NotReady) {
      if (interrupt && *interrupt)
        __atomic_store_n(&signals().stop, 1, __ATOMIC_RELEASE);
      if (std::chrono::steady_clock::now() - start > kSpinTime)
        std::this_thread::sleep_for(20us);
    }
    check(status, "a kernel");
    if (interrupt && *interrupt)
      fail(Code::Cancelled, "The call was interrupted");
  }

private:
  Context& context_;
  Channel channel_;
};

} // namespace

struct Launcher::State {
  bool isWholeGrid() const { return image.teamSize == KernelImage::kWholeGrid; }
  int64_t teamsOf(Grid grid) const {
    return isWholeGrid() ? 1 : grid.blocks * grid.blockSize / image.teamSize;
  }

  void load();
  Grid gridFor(int64_t tiles, int multiprocessors) const;
  std::vector<Tensor> allocateWorkspaces(Grid& grid, std::span<const int64_t> sizes);
  void launch(Grid grid, int64_t tiles, std::span<const Tensor> operands, const Capacities& given,
              const Line* line, const std::atomic<bool>* interrupt);
  /// Returns whether the kernel has asked for more.
  bool grow(const Capacities& given, const Signals& signals);
  /// The next call may need far less than one that has failed.
  void forgetCapacities() {
    std::scoped_lock lock(mutex);
    capacities = {.workspaces = image.workspaces};
  }

  int device;
  KernelImage image;

  std::mutex mutex;
  Handle module = nullptr, function = nullptr;
  int residentBlocks = 0; ///< On one multiprocessor.
  /// What has sufficed so far.
  Capacities capacities{.workspaces = image.workspaces};
  bool sendsSignals = std::ranges::count(image.parameters, Parameter{Parameter::Signals}) > 0;
};

void Launcher::State::load() {
  for (Tensor& constant : image.constants)
    constant = toDevice(device, constant);
  if (!module) {
    char log[1024] = "";
    JitOption options[] = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
    void* values[] = {log, std::bit_cast<void*>(sizeof log)};
    Status status =
        driver().loadModule.attempt(&module, image.ptx.c_str(), std::size(options), options, values);
    if (status != Status::Success && *log)
      fail(Code::Internal, "NVIDIA's driver refused a kernel of tensorspool: ", log);
    check(status, driver().loadModule.name);
  }
  driver().findFunction(&function, module, image.name.c_str());
  driver().residentBlocks(&residentBlocks, function, image.blockSize, 0);
}

Grid Launcher::State::gridFor(int64_t tiles, int multiprocessors) const {
  int64_t resident = int64_t{std::max(residentBlocks, 1)} * multiprocessors;
  int size = image.blockSize;
  if (isWholeGrid()) {
    int64_t needed = std::max<int64_t>(divideUp(image.width, size), 1);
    // A barrier takes longer with each block, which matters unless each thread has much to do.
    bool waitsMuch = image.hasBarriers && needed <= kMostRoundsOfFewBlocks * multiprocessors;
    int64_t most = std::min<int64_t>(waitsMuch ? multiprocessors : resident, KernelImage::kMostBlocksInTeam);
    return {divideUp(needed, divideUp(needed, most)), size};
  }
  // Where tiles are few, smaller blocks reach more multiprocessors.
  while (image.teamSize <= KernelImage::kWarp && size > KernelImage::kWarp &&
         divideUp(tiles, size / image.teamSize) < multiprocessors)
    size /= 2;
  // Each team needs its workspaces, whether it is running or waiting.
  int64_t most = image.workspaces.empty() ? kMostWaves * resident : resident;
  return {std::min(divideUp(tiles, size / image.teamSize), most), size};
}

/// Where memory is short, fewer teams do the work.
std::vector<Tensor> Launcher::State::allocateWorkspaces(Grid& grid, std::span<const int64_t> sizes) {
  for (;; grid.blocks /= 2) {
    try {
      std::vector<Tensor> workspaces;
      for (int64_t size : sizes) {
        int64_t bytes = 0;
        bytes = __builtin_mul_overflow(size, teamsOf(grid), &bytes) ? INT64_MAX : bytes;
        workspaces.push_back(allocateOn(device, DType::UInt8, {bytes}));
      }
      return workspaces;
    } catch (const Error& error) {
      if (error.code != Code::ResourceExhausted || grid.blocks == 1 || isWholeGrid())
        throw;
    }
  }
}

void Launcher::State::launch(Grid grid, int64_t tiles, std::span<const Tensor> operands,
                             const Capacities& given, const Line* line, const std::atomic<bool>* interrupt) {
  std::vector<Tensor> workspaces = allocateWorkspaces(grid, given.workspaces);
  Tensor barrier;
  if (image.hasBarriers) {
    barrier = allocateOn(device, DType::Int32, {Parameter::kBarrierWords});
    driver().fillWords(barrier.data(), 0, barrier.size(), kStream);
  }
  auto wordFor = [&](Parameter parameter) {
    auto [kind, index, axis] = parameter;
    int64_t bits = 0;
    switch (kind) {
    case Parameter::Tiles:
      return tiles;
    case Parameter::Room:
      return given.room;
    case Parameter::Signals:
      return std::bit_cast<int64_t>(line->address());
    case Parameter::Barrier:
      return std::bit_cast<int64_t>(barrier.data());
    case Parameter::Address:
      return std::bit_cast<int64_t>(operands[index].data());
    case Parameter::Bits:
      std::memcpy(&bits, operands[index].data(), operands[index].bytes());
      return bits;
    case Parameter::Dimension:
      return operands[index].dim(axis);
    case Parameter::Constant:
      return std::bit_cast<int64_t>(image.constants[index].data());
    case Parameter::Workspace:
      return std::bit_cast<int64_t>(workspaces[index].data());
    case Parameter::Capacity:
      return given.workspaces[index];
    case Parameter::OperandBytes:
      return operands[index].bytes();
    case Parameter::WorkspaceBytes:
      return workspaces[index].bytes();
    }
    __builtin_unreachable();
  };
  std::vector<int64_t> words(image.parameters.size());
  std::vector<void*> arguments(words.size());
  for (size_t position = 0; position < words.size(); ++position)
    arguments[position] = &(words[position] = wordFor(image.parameters[position]));
  if (image.hasBarriers)
    driver().launchTogether(function, grid.blocks, 1, 1, grid.blockSize, 1, 1, 0, kStream, arguments.data());
  else
    driver().launch(function, grid.blocks, 1, 1, grid.blockSize, 1, 1, 0, kStream, arguments.data(), nullptr);
  ++tally.launches;
  if (line)
    line->wait(interrupt);
}

bool Launcher::State::grow(const Capacities& given, const Signals& signals) {
  std::scoped_lock lock(mutex);
  bool hasAsked = signals.wantedRoom != 0;
  if (hasAsked)
    capacities.room = std::max({capacities.room, signals.wantedRoom, 2 * given.room});
  for (size_t index = 0; index < given.workspaces.size(); ++index)
    if (int64_t wanted = signals.wanted[index], had = given.workspaces[index]; wanted != 0) {
      int64_t grown = std::min(std::max(wanted, had + had / 2), kLargestCapacity);
      capacities.workspaces[index] =
          std::max(capacities.workspaces[index],
                   divideUp(grown, KernelImage::kCapacityUnit) * KernelImage::kCapacityUnit);
      hasAsked = true;
    }
  return hasAsked;
}

Launcher::Launcher(int device, KernelImage image) : state_(new State{device, std::move(image)}) {}

Launcher::~Launcher() {
  if (!state_->module || isForkedChild())
    return;
  try {
    Context::Current current(Context::of(state_->device));
    driver().unloadModule(state_->module);
  } catch (const Error&) { // The process is ending, and the driver has let go of everything.
    return;
  }
}

bool Launcher::run(int64_t tiles, const Operands& operands, const std::atomic<bool>* interrupt) {
  State& state = *state_;
  Context& context = Context::of(state.device);
  Context::Current current(context);
  while (true) {
    std::unique_lock lock(state.mutex);
    if (state.residentBlocks == 0)
      state.load();
    Capacities given = state.capacities;
    lock.unlock();

    std::optional<Line> line;
    if (state.sendsSignals)
      line.emplace(context);
    try {
      state.launch(state.gridFor(tiles, context.multiprocessors), tiles, operands(given.room), given,
                   line ? &*line : nullptr, interrupt);
    } catch (const Error&) {
      state.forgetCapacities();
      throw;
    }
    if (!line || !line->signals().stop)
      return true;
    if (line->signals().failed || !state.grow(given, line->signals())) {
      state.forgetCapacities();
      ++tally.givenUp;
      return false;
    }
  }
}

} // namespace tensorspool::runtime::cuda
