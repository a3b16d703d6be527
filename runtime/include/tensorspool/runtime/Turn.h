#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace tensorspool::runtime {

/// The right of one call to update some variables, while other compiled calls that would do so wait.
class Turn {
public:
  Turn() = default;
  Turn(const Turn&) = delete;
  ~Turn() { giveUp(); }

  /// Takes all at once, so that two calls cannot each hold a part, and after the calls that asked earlier.
  /// Throws Cancelled once `interrupt` is true.
  void take(std::vector<uint64_t> variables, const std::atomic<bool>& interrupt);
  void giveUp();
  /// Whether another call waits for this one.
  bool isWanted() const { return isWanted_.load(std::memory_order_relaxed); }
  /// Gives it up, and takes it again after those that wait. `interrupt` must still exist.
  void pass();

private:
  /// Whether no call that came earlier shares a variable. Those that do are told.
  bool isNext() const;

  std::vector<uint64_t> variables_; ///< Sorted.
  const std::atomic<bool>* interrupt_ = nullptr;
  std::atomic<bool> isWanted_ = false;
};

} // namespace tensorspool::runtime
