// The variables of one call, where they belong to the host and other threads use them too.
#pragma once

#include "tensorspool/runtime/Turn.h"
#include "tensorspool/runtime/VariableView.h"

#include <chrono>
#include <list>
#include <map>

namespace tensorspool::runtime {

/// Stands between a program and its host, so that the host's ops see and make changes in program order.
class SharedVariables final : public Host {
public:
  explicit SharedVariables(Host& host) : host_(host) {}

  /// The argument to pass for the host's handle. Handles of one `identity` share a view.
  Tensor add(Tensor handle, uint64_t identity, const TensorType& type, bool mayBeWritten,
             VariableHabits& habits);
  /// Waits until no other call updates those that this one may. The turn ends early if the call has to wait
  /// for another thread, and a long loop shares it.
  void takeTurn(const std::atomic<bool>& interrupt);
  /// Every update has been made when this returns or throws.
  std::vector<Tensor> call(const Program& program, std::vector<Tensor> arguments,
                           const std::atomic<bool>* interrupt = nullptr);

  /// Whether a variable has been updated, or the host has run an op that has a state.
  bool hasHadEffect() const { return hasRunOnHost_ || updateCount_ > 0; }

  void run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) override;

  /// The kernel of `spool.between_steps`.
  int64_t betweenSteps(const KernelCall& call);

private:
  friend class VariableView;
  using Time = std::chrono::nanoseconds;

  /// Of one loop.
  struct Pace {
    std::chrono::steady_clock::time_point askedAt;
    int64_t steps = 1;
    /// When to read its small variables again, and its large ones, of which a read may be a copy.
    std::chrono::steady_clock::time_point due[2];
  };

  void begin(VariableView& view);
  void fetch(VariableView& view);
  void fetchTogether(std::span<VariableView* const> views);
  /// Reads again those of a loop's variables that are due, and says whether any has changed.
  bool findsChange(const KernelCall& call, Pace& pace);
  static bool hasChange(const KernelCall& call);
  /// The views with no update to send then have no value.
  void forgetReads();
  /// Runs an op on variables as it stands, with no more ado.
  void forward(KernelCall& call);
  /// In the order of their last updates, so that whoever sees a flag also sees what came before it.
  void sendUpdates();
  /// Of views that each have a single update unsent.
  void sendTogether(std::span<VariableView*> views);
  bool isTimeToCatchUp(Time interval) const;
  /// Lets a long loop and other threads see each other's updates.
  void catchUp();
  /// After this the host's variables are all that there is.
  void letGo();
  /// Puts off catching up for so long that work like this stays a small share of the time.
  void account(std::chrono::steady_clock::time_point start);

  Host& host_;
  std::list<VariableView> views_;
  std::map<uint64_t, VariableView*> byIdentity_;
  Turn turn_;
  bool isInUse_ = false, hasFetched_ = false, isForwarding_ = false, hasUnsentFlags_ = false,
       hasRunOnHost_ = false;
  int64_t updateCount_ = 0, hostUpdateCount_ = 0;
  std::vector<VariableView*> unsent_;
  Time caughtUp_{}, interval_{}, hostTime_{};
  std::chrono::steady_clock::time_point turnBegan_;
  std::map<const Site*, Pace> paces_;
};

} // namespace tensorspool::runtime
