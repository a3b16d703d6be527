// The graph optimizer that TensorFlow calls, after its own, whenever it makes a graph ready to run.
#pragma once

#include "tensorspool/TensorFlow/Rewrite.h"

namespace tensorspool::interop {

/// What a thread wants for the function that it is about to call. TensorFlow prepares a function on the
/// thread of its first call.
struct Request {
  /// Nothing leaves the graph as it is.
  std::optional<optimizer::Policy> policy;
  /// The names of its arguments and its number of results tell it from the functions that it runs. Nothing
  /// stands for any graph.
  std::optional<std::pair<std::vector<std::string>, size_t>> signature;
  /// Set once TensorFlow has asked, which it may do on several threads. Read it by outcomeOf().
  std::optional<optimizer::Outcome> outcome;
};

/// Returns the one that this thread had.
Request* exchangeRequest(Request* request);
std::optional<optimizer::Outcome> outcomeOf(const Request& asked);
/// For the graphs that no request is about: those of sessions, and the functions that TensorFlow itself
/// calls.
void setPolicies(std::optional<optimizer::Policy> sessions, std::optional<optimizer::Policy> functions);
/// Why the latest of those graphs' loops were left.
std::vector<std::string> latestReasons();

/// The body of TF_InitGraph. Each call registers the optimizer for another type of device.
void describePlugin(void* parameters);
inline constexpr std::array kPluginDevices = {"CPU", "GPU"};

} // namespace tensorspool::interop
