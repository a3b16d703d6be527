#pragma once

#include "tensorspool/runtime/Kernel.h"

namespace tensorspool::runtime {

/// A variable of the host's. Each method runs the host's own ops on it, and so has their atomicity.
struct HostVariable {
  Host* host;
  Tensor handle;
  DType dtype;

  /// No value where the variable is uninitialised.
  Tensor read() const;
  /// The same for several variables of one host, in one op if it can be.
  static std::vector<Tensor> read(std::span<const HostVariable* const> variables);
  Shape shape() const;

  void assign(const Tensor& value) const;
  /// Runs an op of a handle and a value on each pair of these, in any order. A host takes that as one site
  /// with the attribute kRepeated.
  static void updateEach(Host& host, const std::string& op, std::span<const Tensor> handlesAndValues);
  static constexpr char kRepeated[] = "_repeated";
  /// Takes the variable from `before` to exactly `after` by adding, which keeps what others have added since.
  void addDifference(Tensor before, const Tensor& after) const;
  /// Assigns only the elements in which the two differ.
  void assignDifference(Tensor before, const Tensor& after) const;
  static bool takesDifferences(DType dtype, const Shape& shape);

  /// Moves on the state of a tf.random.Generator, and returns what it was.
  Tensor skip(uint64_t samples) const;
  /// Takes back the last `samples` of a skip, which start at `position`, unless others have drawn since.
  void unskip(const Tensor& position, uint64_t samples) const;
};

} // namespace tensorspool::runtime
