// Runs the kernels that lib/Cuda generates. A kernel's threads form teams, and each team does one tile of a
// `spool.parallel` at a time.
#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <memory>

namespace tensorspool::runtime::cuda {

/// Host memory that a running kernel shares with its caller.
struct Signals {
  static constexpr int kMostWorkspaces = 255;

  /// Set by a thread whose check fails, or by the host at an interrupt. Threads look at it now and then.
  int32_t stop;
  /// The bytes that a team has asked of a workspace that was too small.
  int64_t wanted[kMostWorkspaces];
};

/// One 64-bit argument of a kernel.
struct Parameter {
  enum Kind {
    Tiles,
    Signals,
    Barrier,        ///< The address of kBarrierWords zeros.
    Address,        ///< Of operand `index`, which is on the GPU.
    Bits,           ///< Of the one element of operand `index`, which is on the host.
    Dimension,      ///< `axis` of operand `index`.
    Constant,       ///< The address of constant `index`.
    Workspace,      ///< The address of workspace `index`, in which each team has its own part.
    Capacity,       ///< The bytes of such a part.
    OperandBytes,   ///< Of operand `index`.
    WorkspaceBytes, ///< Of all parts of workspace `index`.
  };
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

  /// Returns whether all tiles succeeded. A kernel that cannot fail and is short may still be running: all
  /// later work on the GPU waits for it. Throws Cancelled at an interrupt.
  bool run(int64_t tiles, std::span<const Tensor> operands, const std::atomic<bool>* interrupt);

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace tensorspool::runtime::cuda
