#pragma once

#include "tensorspool/runtime/Error.h"

namespace tensorspool::runtime {

/// A result's shape is not the one that tracing recorded, and that the code counts on.
struct WrongHint : Error {
  explicit WrongHint(std::string message) : Error(Code::InvalidArgument, std::move(message)) {}
};

} // namespace tensorspool::runtime
