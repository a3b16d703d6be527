// TensorFlow lowers `tf.switch_case` to `_SwitchN` nodes and Merge nodes of many inputs.
#pragma once

#include "Graph.h"

#include <map>

namespace tensorspool::importer {

/// Turns each into a chain of two-way branches, by adding nodes. Returns where each output of a `_SwitchN`
/// went.
std::map<Port, Port> chainCases(Graph& graph);

} // namespace tensorspool::importer
