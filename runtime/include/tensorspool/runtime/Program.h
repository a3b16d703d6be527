#pragma once

#include "tensorspool/runtime/Kernel.h"

#include <atomic>
#include <map>
#include <memory>

namespace tensorspool::runtime {

struct TensorType {
  DType dtype = DType::Invalid;
  Shape shape = Shape::unranked(); ///< May be partial.
};

/// Everything that generated code needs beside its instructions.
struct ProgramImage {
  std::vector<TensorType> arguments;
  std::vector<TensorType> results;
  std::vector<Site> sites;
  std::vector<Tensor> constants;
  int64_t slotCount = 0;    ///< Tensors that a call holds at once.
  int64_t scratchBytes = 0; ///< Memory for a call's small tensors.
};

struct RunOptions {
  Host* host = nullptr;
  /// Once this is true, every loop stops with Cancelled at its next step.
  const std::atomic<bool>* interrupt = nullptr;
};

struct Frame;

/// Compiled code, ready to be called from any number of threads.
class Program {
public:
  using Entry = void (*)(Frame*);
  Program(ProgramImage image, Entry entry)
      : Program(std::move(image), entry, std::make_shared<Generators>()) {}

  const ProgramImage& image() const { return image_; }
  /// The same code, whose stateful ops start again from their seeds.
  Program restarted() const { return {image_, entry_}; }
  /// The same code, whose random ops draw from the generators of other code for the same graph. Only one
  /// thread at a time may do this for a graph.
  Program continuing(const Program& other) const { return {image_, entry_, other.generators_}; }

  /// Checks the arguments against image().arguments, and runs. Never writes to memory that the caller can
  /// see. A result may share memory with an argument or a constant. Throws Error, after freeing what the call
  /// held.
  std::vector<Tensor> run(std::vector<Tensor> arguments, const RunOptions& options = {}) const;

private:
  /// By an op's function and node, and by how many copies of that op come before it.
  using Generators = std::map<std::tuple<std::string, std::string, int>, SiteState>;
  Program(ProgramImage image, Entry entry, std::shared_ptr<Generators> generators);

  friend struct Frame;
  ProgramImage image_;
  Entry entry_;
  std::vector<const Kernel*> kernels_;
  std::shared_ptr<Generators> generators_;
  std::unique_ptr<SiteState[]> ownStates_;
  /// For each site, its generator or else its own.
  std::vector<SiteState*> states_;
};

} // namespace tensorspool::runtime
