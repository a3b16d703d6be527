// How long ops take in TensorFlow and in compiled code, roughly, from their shapes.
//
// Compiled code saves TensorFlow's cost of starting each op, and the passes over memory of the ops that it
// fuses. It saves a little on products and nothing on other large kernels, and pays for each op and tensor
// that it hands to TensorFlow.
#pragma once

#include "Job.h"

namespace tensorspool::optimizer {

/// Times are in seconds, for one run.
struct Estimate {
  double tensorflow = 0, compiled = 0;
  double compiling = 0;
  int ops = 0;

  double saving() const { return tensorflow - compiled; }
  Estimate& operator+=(const Estimate& other);
};

class Costs {
public:
  explicit Costs(const Job& job);

  Estimate of(const Part& part) const;
  /// Whether the op is better left to TensorFlow, unless the ops around it make up for that.
  bool isLarge(int node) const;
  /// Whether the part saves enough of its own time, and if it has no loop, of the whole graph's.
  bool gains(const Part& part) const;

private:
  double sizeOf(Port port) const;
  double dimension(Port port, int fromLast) const;
  /// Nothing for any other op.
  std::optional<double> convolutionWork(int node) const;
  double workOf(int node) const;
  double shareOf(int node) const;
  Estimate once(int node) const;
  double stepsOf(int loop, int outer = 0) const;

  const Job& job_;
  /// The unknown dimensions that the first call's arguments tell.
  llvm::DenseMap<int64_t, int64_t> dimensions_;
  std::vector<Estimate> nodes_;
  double whole_ = 0;
};

} // namespace tensorspool::optimizer
