#pragma once

#include "tensorspool/Xla/Bufferize.h"

#include <set>

namespace tensorspool::interop {

/// Pads the axes of arguments whose sizes keep changing, so that many lengths share one program.
class Buckets {
public:
  /// The arguments with padding, or nothing to compile for these.
  std::optional<std::vector<xla::Argument>> widen(std::vector<xla::Argument> arguments);

private:
  std::vector<std::vector<xla::Argument>> exact_;
  /// An argument and an axis of it.
  std::set<std::pair<size_t, int>> varying_;
};

} // namespace tensorspool::interop
