// Which variables and tables a saved graph has, and what gives them their first values.
#pragma once

#include "tensorspool/Import/ImportGraph.h"
#include "tensorspool/Proto/Message.h"

#include <map>
#include <set>

namespace tensorspool {

/// Nodes with equal names stand for one variable, or one table.
struct ResourceName {
  std::string container, name;
  auto operator<=>(const ResourceName&) const = default;
};

/// From the attributes of the node at this origin.
ResourceName resourceName(std::string_view container, std::string_view sharedName, bool usesNodeName,
                          const runtime::Origin& origin);
/// Of a NodeDef that makes a variable or a table; nothing for any other.
std::optional<ResourceName> resourceMadeBy(proto::Message node, std::string_view function = {});

/// A tensor of the checkpoint.
struct StoredTensor {
  std::string key;
  std::string slice; ///< The part to take, as RestoreV2 spells it. Empty for all.
  std::optional<runtime::Shape> reshaped;
};

/// What a restore op gives each resource: a variable its value, a table its keys and values. The list is
/// empty where the op computes them. A resource that it sets but that cannot be told has the empty name.
std::map<ResourceName, std::vector<StoredTensor>> findRestored(std::string_view graphDef,
                                                               const std::string& restoreOp);

struct Initialisers {
  std::vector<std::string> targets;
  std::set<ResourceName> resources; ///< All that the targets read or write.
};

/// The parts of the init ops that can bear on the resources that the signature needs.
Initialisers neededInitialisers(std::string_view graphDef, const std::vector<std::string>& initOps,
                                const GraphSignature& signature);

} // namespace tensorspool
