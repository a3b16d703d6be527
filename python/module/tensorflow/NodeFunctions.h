// Eager ops with equal attributes share one kernel, and with it their place in a random stream or their
// table. In a graph each node has its own. So such an op runs inside a function with one more attribute.
#pragma once

#include <string>

namespace tensorspool::python {

/// A string attribute. Calls that differ in it share no kernel.
inline constexpr char kNodeAttribute[] = "tensorspool_node";

/// The name of a function that has the op's inputs, outputs and attributes, and does just that op.
std::string nodeFunctionFor(const std::string& op);

} // namespace tensorspool::python
