// Questions about a GraphDef that are answered from names alone, and so for graphs that cannot be imported.
#pragma once

#include "tensorspool/Import/ImportGraph.h"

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

/// The needed ops that draw stateless random numbers inside a function that XLA must compile.
std::vector<runtime::Origin> drawsLeftToXla(std::string_view graphDef, const GraphSignature& signature);

} // namespace tensorspool
