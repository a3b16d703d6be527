#include "Setup.h"

#include "tensorspool/Driver/Compile.h"

#include <llvm/ADT/StringSet.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

using namespace mlir;
using runtime::Code;
using runtime::Origin;
using runtime::Tensor;

namespace {

/// The needed nodes that we know of no way to run, whatever their attributes.
std::vector<Origin> nodesWithoutKernels(const SavedGraph& saved, const GraphSignature& signature,
                                        bool readsAssets) {
  llvm::StringSet<> supported(llvm::from_range, structuralOps());
  supported.insert_range(tableOps(readsAssets));
  for (const auto& [family, ops] : supportedOps())
    supported.insert_range(ops);
  std::vector<Origin> nodes = neededNodes(saved.graphDef(), signature);
  llvm::erase_if(nodes, [&](const Origin& node) { return supported.contains(node.op); });
  return nodes;
}

Tensor stringScalar(std::string_view text) {
  return Tensor::ofObject(runtime::DType::String, runtime::make<runtime::String>(std::string(text)));
}

} // namespace

OwningOpRef<ModuleOp> importSaved(MLIRContext& context, const SavedGraph& saved,
                                  const GraphSignature& signature, bool readsAssets,
                                  std::vector<Origin>& doubtful) {
  if (std::vector<Origin> draws = drawsLeftToXla(saved.graphDef(), signature); !draws.empty())
    throw runtime::Error(
        Code::Unimplemented,
        "The model draws stateless random numbers in a function with jit_compile=True, where "
        "XLA's numbers differ from those that tensorspool can give. Save the function without "
        "jit_compile",
        draws[0]);
  doubtful = nodesWithoutKernels(saved, signature, readsAssets);
  try {
    return importGraph(context, saved.graphDef(), signature, saved.opList());
  } catch (const runtime::Error& error) {
    if (error.code == Code::Unimplemented && !doubtful.empty())
      throw UnsupportedOps(std::move(doubtful));
    throw;
  }
}

Setup::Setup(SavedGraph& saved, const GraphSignature& signature, ModuleOp module) {
  Initialisers initialisers = neededInitialisers(saved.graphDef(), saved.initOps(), signature);
  callsChangeContents_ = bindTables(module, tables_, /*readsAssets=*/false);
  variables_ = bindVariables(module, saved, initialisers.resources);
  callsChangeContents_ |= variables_.areAssigned;
  if (!initialisers.targets.empty())
    importInitOp(saved, *module.getContext(), initialisers);
  for (const DeclaredTable& table : tables_)
    savedEntries_.push_back(saved.savedEntries(table.name, table.kind.isMutable));
}

void Setup::importInitOp(SavedGraph& saved, MLIRContext& context, const Initialisers& initialisers) {
  std::vector<Asset> assets = saved.assets();
  GraphSignature all{.targets = initialisers.targets}, signature = all;
  for (const Asset& asset : assets)
    all.feeds.push_back({asset.tensor});
  for (size_t index : neededFeeds(saved.graphDef(), all)) {
    signature.feeds.push_back({assets[index].tensor, {runtime::DType::String, {}}});
    assetPaths_.push_back(stringScalar(assets[index].path.string()));
    assets_[assets[index].path] = stringScalar(saved.files().read(assets[index].path));
  }
  std::vector<Origin> doubtful;
  initOp_ = importSaved(context, saved, signature, /*readsAssets=*/true, doubtful);
  bindTables(*initOp_, tables_, /*readsAssets=*/true);
  initVariables_ = bindVariables(*initOp_, saved, initialisers.resources);
  if (!doubtful.empty())
    compileToObject(*OwningOpRef(initOp_->clone()), {});
}

runtime::ModelContents Setup::run(const runtime::RunOptions& options) {
  runtime::ModelContents contents{.variables = variables_.savedValues};
  for (auto [table, entries] : llvm::zip(tables_, savedEntries_)) {
    contents.tables.push_back(runtime::make<runtime::LookupTable>(table.kind));
    if (!entries.empty())
      contents.tables.back()->fill(entries[0], entries[1]);
  }
  if (!initOp_)
    return contents;

  std::unique_ptr<Executable> initOp = compileToMemory(*OwningOpRef(initOp_->clone()), {});
  // Nothing else can see these tables yet, so the init op fills them where they are.
  initState_.start({initVariables_.savedValues, contents.tables, assets_}, /*changes=*/false);
  initState_.run(initOp->program, assetPaths_, options);
  std::map<ResourceName, Tensor> initialised;
  std::vector<Tensor> values = initState_.current().variables;
  for (auto [name, value] : llvm::zip(initVariables_.names, values))
    initialised[name] = value;
  for (auto [name, value] : llvm::zip(variables_.names, contents.variables))
    if (initialised.contains(name))
      value = initialised[name];
  initState_.start({}, false);
  return contents;
}

} // namespace tensorspool
