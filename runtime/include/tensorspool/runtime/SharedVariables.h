// The variables of one call, where they belong to the host and other threads use them too.
#pragma once

#include "tensorspool/runtime/Turn.h"
#include "tensorspool/runtime/VariableView.h"

#include <list>

namespace tensorspool::runtime {

/// Stands between a program and its host, so that the host's ops see and make changes in program order.
class SharedVariables final : public Host {
public:
  explicit SharedVariables(Host& host) : host_(host) {}

  /// The argument to pass for the host's handle. Handles of one `identity` share a view.
  Tensor add(Tensor handle, uint64_t identity, const TensorType& type, bool mayBeWritten,
             VariableHabits& habits);
  /// Waits until no other call updates those that this one may. The turn ends early if the call has to wait
  /// for another thread.
  void takeTurn(const std::atomic<bool>& interrupt);
  /// Every update has been made when this returns or throws.
  std::vector<Tensor> call(const Program& program, std::vector<Tensor> arguments,
                           const std::atomic<bool>* interrupt = nullptr);

  /// Whether a variable has been updated, or the host has run an op that has a state.
  bool hasHadEffect() const { return hasRunOnHost_ || updateCount_ > 0; }

  void run(const Site& site, std::span<const Tensor> inputs, std::span<Tensor> outputs) override;

private:
  friend class VariableView;
  using Time = std::chrono::nanoseconds;

  void begin(VariableView& view, const Site& site);
  void fetch(VariableView& view);
  /// Runs an op on variables as it stands, with no more ado.
  void forward(KernelCall& call);
  /// In the order of their last updates, so that whoever sees a flag also sees what came before it.
  void sendUpdates();
  /// Of views that each have a single update unsent.
  void sendTogether(std::span<VariableView*> views);
  /// Lets a long loop and other threads see each other's updates.
  void catchUp();
  /// After this the host's variables are all that there is.
  void letGo();
  /// Puts off catching up for so long that work like this stays a small share of the time.
  void account(std::chrono::steady_clock::time_point start);

  Host& host_;
  std::list<VariableView> views_;
  Turn turn_;
  bool isInUse_ = false, hasFetched_ = false, isForwarding_ = false, hasUnsentFlags_ = false,
       hasRunOnHost_ = false;
  int64_t updateCount_ = 0, hostUpdateCount_ = 0;
  std::vector<VariableView*> unsent_;
  Time caughtUp_{}, interval_{};
};

} // namespace tensorspool::runtime
