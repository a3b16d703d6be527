// Finds out from a function's own calls whether compiled code runs it faster than TensorFlow does.
#pragma once

#include <limits>
#include <optional>
#include <vector>

namespace tensorspool::python {

/// The two take turns, on calls of about the same size, until one is ahead. Times are in seconds.
class Race {
public:
  /// Nothing until it is known.
  std::optional<bool> compiledWins() const { return compiledWins_; }
  bool isCompiledTurn() const { return compiledWins_.value_or(isCompiledTurn_); }
  /// A turn of TensorFlow's that lasts this long settles it. Nothing if there is no use in a limit.
  std::optional<double> secondsToLose() const;

  /// What is known of TensorFlow's time from a call that was cut short, or that also optimised the graph.
  void boundPlain(double atLeast, double atMost);
  void addPlain(double seconds);
  void addCompiled(double seconds);

private:
  void judge();

  std::optional<bool> compiledWins_;
  std::vector<double> compiled_, plain_; ///< The latest turns.
  size_t plainTurns_ = 0;
  double atLeast_ = 0, atMost_ = std::numeric_limits<double>::infinity();
  bool isCompiledTurn_ = true;
};

} // namespace tensorspool::python
