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

  /// Takes all at once, so that two calls cannot each hold a part. Throws Cancelled once `interrupt` is true.
  void take(std::vector<uint64_t> variables, const std::atomic<bool>& interrupt);
  void giveUp();
  bool isHeld() const { return !variables_.empty(); }

private:
  std::vector<uint64_t> variables_;
};

} // namespace tensorspool::runtime
