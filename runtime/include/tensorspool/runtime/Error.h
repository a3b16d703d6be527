#pragma once

#include <exception>
#include <sstream>
#include <string>

namespace tensorspool::runtime {

/// TensorFlow's status codes.
enum class Code : int {
  Ok = 0,
  Cancelled = 1,
  Unknown = 2,
  InvalidArgument = 3,
  NotFound = 5,
  ResourceExhausted = 8,
  FailedPrecondition = 9,
  OutOfRange = 11,
  Unimplemented = 12,
  Internal = 13,
  DataLoss = 15,
};

/// Where an op came from. The front end turns this into the user's line.
struct Origin {
  std::string op;       ///< "TensorListGetItem"
  std::string node;     ///< Its name in the GraphDef.
  std::string function; ///< The library function that holds the node; empty for the top-level graph.
};

/// The one exception that the runtime and the compiler throw.
struct Error : std::exception {
  Error(Code code, std::string message, Origin origin = {})
      : code(code), message(std::move(message)), origin(std::move(origin)) {}
  const char* what() const noexcept override { return message.c_str(); }

  Code code;
  std::string message;
  Origin origin;
};

/// Throws an Error whose message is the parts, streamed one after another.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Code code, const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  throw Error(code, text.str());
}

/// Throws InvalidArgument unless the condition holds.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) [[unlikely]]
    fail(Code::InvalidArgument, parts...);
}

} // namespace tensorspool::runtime
