// Questions about a GraphDef that are answered from names alone, and so for graphs that cannot be imported.
#pragma once

#include "tensorspool/Import/ImportGraph.h"

#include <functional>
#include <map>

namespace tensorspool {

/// The nodes that the signature needs, with those of the functions that they name. Calls are left out.
std::vector<runtime::Origin> neededNodes(std::string_view graphDef, const GraphSignature& signature);

/// The positions of the feeds that the fetches and targets need.
std::vector<size_t> neededFeeds(std::string_view graphDef, const GraphSignature& signature);

/// The ops that need no kernel: constants, identities, calls, control flow, and what loading turns into
/// others.
std::vector<llvm::StringRef> structuralOps();

/// The nodes that compute a tensor which no other node uses.
std::vector<std::string> finalNodes(std::string_view graphDef, std::string_view opList);

/// What a variable is set to: a tensor of the checkpoint, or else a constant, which has no value where the
/// graph would have to compute it.
struct Assignment {
  std::string checkpointKey;
  std::string slice; ///< The part to take, as RestoreV2 spells it. Empty for all.
  std::function<runtime::Tensor()> constant;
};

/// The variables that running this node would set, by their shared names. The result refers to `graphDef`.
std::map<std::string, Assignment> findAssignments(std::string_view graphDef, const std::string& node);

} // namespace tensorspool
