#pragma once

#include "tensorspool/TensorFlow/Eager.h"
#include "tensorspool/Xla/Bufferize.h"

#include <atomic>

namespace tensorspool::interop {

/// A limit of the XLA back end, and not an error of the program. The message goes on from "because".
struct Refusal : runtime::Error {
  Refusal(std::string reason, runtime::Origin origin)
      : Error(runtime::Code::Unimplemented, std::move(reason), std::move(origin)) {}
};

/// Does work in which Unimplemented is a refusal.
template <class Work>
auto rewriting(Work work) try {
  return work();
} catch (const runtime::Error& error) {
  if (error.code == runtime::Code::Unimplemented)
    throw Refusal(error.message, error.origin);
  throw;
}

/// Throws the refusal for what XLA has said of a plan.
[[noreturn]] void refuseForXla(const std::string& message);

/// The program for one set of guesses. TensorFlow's runtime has it as a function for as long as this lasts.
class Plan {
public:
  Plan(const xla::Bufferizer& bufferizer, xla::Guesses guesses, bool wholeLoops);
  Plan(const Plan&) = delete;
  ~Plan();

  /// The header, then the outputs of each result.
  std::vector<Handle> run(llvm::ArrayRef<Handle> tensors, const std::string& device) const;
  /// Whether XLA is still to compile it. True only once.
  bool takeFirstRun() const { return !hasRun_.exchange(true); }
  bool hasPins() const;

  const xla::Guesses guesses;
  const bool wholeLoops;
  const std::string name;
  /// Without its module.
  xla::Bufferized program;
  /// A GraphDef that has only a library.
  std::string graph;

private:
  mutable std::atomic<bool> hasRun_ = false;
};

} // namespace tensorspool::interop
