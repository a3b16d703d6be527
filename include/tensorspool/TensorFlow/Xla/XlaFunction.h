#pragma once

#include "tensorspool/TensorFlow/Xla/Buckets.h"
#include "tensorspool/TensorFlow/Xla/Operands.h"
#include "tensorspool/TensorFlow/Xla/Specialization.h"

namespace tensorspool::interop {

/// How far each op with a seed of its own has drawn. Each place that calls a function has one of these.
struct Streams {
  std::mutex mutex;
  std::map<std::string, int64_t> positions;
};

/// A traced function that TensorFlow compiles with XLA, and runs until its guesses hold. Needs no GIL.
class XlaFunction {
public:
  explicit XlaFunction(Source source);

  struct Caller {
    /// A character per result: '1' where it may be sealed.
    const std::string& tokens;
    bool isOnCpu;
    Streams& streams;
    const std::atomic<bool>& interrupt;
    /// For this call, whatever others compile meanwhile.
    mutable int64_t compilations = 0;
  };
  std::vector<Handle> call(std::vector<Handle> inputs, std::string device, const Caller& caller);

  /// The one that calls with such arguments share.
  std::shared_ptr<Specialization> specialization(std::vector<xla::Argument> arguments,
                                                 const std::string& tokens, bool isOnCpu);
  /// Runs without effect, until the latest plan is one whose guesses hold for these operands.
  void rehearse(Specialization& special, const Operands& operands, const std::atomic<bool>& interrupt);
  /// Of each specialization, the one last used first.
  std::vector<SharedPlan> latestPlans() const;

  const Source source;
  const bool usesGenerator;
  /// How often XLA has run the program, reruns included, and how often it has had to compile it.
  std::atomic<int64_t> runs = 0, compilations = 0;

private:
  struct Run {
    SharedPlan plan;
    std::vector<Handle> outputs;
    std::vector<int64_t> header;
  };
  /// Leaves an error in the header. Gives nothing for a plan that has pins, unless `mayPin`.
  std::optional<Run> settle(Specialization& special, const Operands& operands, const Caller& caller,
                            bool mayPin);
  /// The same, but throws a refusal.
  std::optional<Run> attempt(const Operands& operands, const Caller& caller, bool mayPin);
  /// Nothing where the call is better compiled for its exact shapes.
  std::optional<Run> attemptPadded(const Operands& operands, const Caller& caller);

  using Key = std::tuple<std::vector<xla::Argument>, std::string, bool>;
  mutable std::mutex mutex_;
  Recent<Key, std::shared_ptr<Specialization>> specializations_;
  std::optional<Buckets> buckets_{std::in_place};
};

} // namespace tensorspool::interop
