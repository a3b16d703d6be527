// Small functions of TensorFlow's, for what a single eager op cannot do.
#pragma once

#include "tensorspool/runtime/DType.h"

#include <string>

namespace tensorspool::interop {

/// Eager ops with equal attributes share one kernel, and with it their place in a random stream or their
/// table. Calls of a node's function that differ in this string share nothing, like the nodes of a graph.
inline constexpr char kNodeAttribute[] = "tensorspool_node";

/// The name of a function that has the op's inputs, outputs and attributes, and does just that op.
std::string nodeFunctionFor(const std::string& op);
/// The name of a function that takes `count` pairs of a variable and a value, and does the op on each.
std::string updatesFunctionFor(const std::string& op, runtime::DType dtype, int count);

} // namespace tensorspool::interop
