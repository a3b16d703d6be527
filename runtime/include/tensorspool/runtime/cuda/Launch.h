// Runs the kernels that lib/Cuda generates. A kernel's threads form teams, and each team does one tile of a
// `spool.parallel` at a time.
#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <functional>
#include <memory>

namespace tensorspool::runtime::cuda {

/// Host memory that a running kernel shares with its caller.
struct Signals {
  static constexpr int kMostWorkspaces = 255;

  /// Set by a thread that gives up, or by the host at an interrupt. Threads look at it now and then.
  int32_t stop;
  /// Set too where a check has failed.
  int32_t failed;
  /// The slots that a list has needed, if they are more than Parameter::Room.
  int64_t wantedRoom;
  /// The bytes that a team has asked of a workspace that was too small.
  int64_t wanted[kMostWorkspaces];
};

/// One 64-bit argument of a kernel.
struct Parameter {
  enum Kind {
    // Addresses.
    Signals,
    Barrier,   ///< Of kBarrierWords zeros.
    Address,   ///< Of operand `index`, which is on the GPU.
    Constant,  ///< Of constant `index`.
    Workspace, ///< Of workspace `index`, in which each team has its own part.
    // Numbers.
    Tiles,
    Room,           ///< The slots of each list whose length has no bound.
    Bits,           ///< Of the one element of operand `index`, which is on the host.
    Dimension,      ///< `axis` of operand `index`.
    Capacity,       ///< The bytes of a team's part of workspace `index`.
    OperandBytes,   ///< Of operand `index`.
    WorkspaceBytes, ///< Of all parts of workspace `index`.
  };
  bool isAddress() const { return kind < Tiles; }
  static constexpr int kBarrierWords = 2, kMost = 512;
  bool operator==(const Parameter&) const = default;

  Kind kind;
  int index = 0, axis = 0;
};

struct KernelImage {
  static constexpr int kWarp = 32, kWholeGrid = 0, kMostBlocksInTeam = 1024;
  /// A team's part of a workspace is a whole number of these bytes.
  static constexpr int64_t kCapacityUnit = 32;

  std::string name, ptx;
  /// Threads. Up to a warp, several teams share a block. A larger team is one block.
  int teamSize = 1;
  int blockSize = 0;
  /// If the whole grid is the team: the most threads that it can keep busy, and whether they meet at
  /// barriers.
  int64_t width = 0;
  bool hasBarriers = false;

  std::vector<Parameter> parameters;
  std::vector<Tensor> constants;
  /// The bytes for each team, or 0 where the kernel says so when it runs.
  std::vector<int64_t> workspaces;
};

/// A kernel that any number of threads may launch. The first launch hands it to the driver.
class Launcher {
public:
  Launcher(int device, KernelImage image);
  ~Launcher();

  /// Gives the kernel's operands, with that much room in the outputs that need it.
  using Operands = std::function<std::span<const Tensor>(int64_t room)>;
  /// Returns whether all tiles succeeded. A kernel that cannot fail and is short may still be running: all
  /// later work on the GPU waits for it. Throws Cancelled at an interrupt.
  bool run(int64_t tiles, const Operands& operands, const std::atomic<bool>* interrupt);

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace tensorspool::runtime::cuda
