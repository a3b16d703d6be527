#include "Tables.h"

#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Import/CreateOp.h"

namespace tensorspool {

using namespace mlir;
using runtime::DType;

namespace {

enum class Role { MakesStatic, MakesMutable, Reads, Changes, ReadsFile, FillsFromFile };

struct Replacement {
  StringRef op, own;
  Role role;

  bool needsAssets() const { return role == Role::ReadsFile || role == Role::FillsFromFile; }
};

constexpr Replacement kReplacements[] = {
    {"HashTableV2", "_ModelTable", Role::MakesStatic},
    {"MutableHashTableV2", "_ModelTable", Role::MakesMutable},
    {"MutableHashTableOfTensorsV2", "_ModelTable", Role::MakesMutable},
    {"LookupTableFindV2", "_TableFind", Role::Reads},
    {"LookupTableSizeV2", "_TableSize", Role::Reads},
    {"LookupTableExportV2", "_TableExport", Role::Reads},
    {"LookupTableInsertV2", "_TableInsert", Role::Changes},
    {"LookupTableRemoveV2", "_TableRemove", Role::Changes},
    {"LookupTableImportV2", "_TableFill", Role::Changes},
    {"InitializeTableV2", "_TableFill", Role::Changes},
    {"InitializeTableFromTextFileV2", "_TableFromText", Role::FillsFromFile},
    {"ReadFile", "_ModelAsset", Role::ReadsFile}};

int64_t declare(Operation* op, bool isMutable, std::vector<DeclaredTable>& tables) {
  runtime::Site site = tf::siteOf(op);
  const runtime::Attributes& attributes = site.attributes;
  DeclaredTable table{resourceName(attributes.get<std::string>("container"),
                                   attributes.get<std::string>("shared_name"),
                                   attributes.get<bool>("use_node_name_sharing"), site.origin),
                      {attributes.get<DType>("key_dtype"), attributes.get<DType>("value_dtype"),
                       attributes.getOr("value_shape", runtime::Shape()), isMutable}};
  int64_t index = std::ranges::find(tables, table.name, &DeclaredTable::name) - tables.begin();
  if (index == std::ssize(tables))
    tables.push_back(table);
  runtime::require(tables[index].kind.keys == table.kind.keys &&
                       tables[index].kind.values == table.kind.values,
                   "The tables named '", table.name.name, "' have conflicting key or value dtypes");
  return index;
}

} // namespace

std::vector<StringRef> tableOps(bool readsAssets) {
  std::vector<StringRef> ops;
  for (const Replacement& replacement : kReplacements)
    if (readsAssets || !replacement.needsAssets())
      ops.push_back(replacement.op);
  return ops;
}

bool bindTables(ModuleOp module, std::vector<DeclaredTable>& tables, bool readsAssets) {
  SmallVector<std::pair<Operation*, const Replacement*>> found;
  bool changes = false;
  module.walk([&](Operation* op) {
    for (const Replacement& replacement : kReplacements)
      if (tfName(op) == replacement.op && (readsAssets || !replacement.needsAssets())) {
        found.emplace_back(op, &replacement);
        changes |= replacement.role == Role::Changes || replacement.role == Role::FillsFromFile;
      }
  });
  for (auto [op, replacement] : found) {
    OpBuilder builder(op);
    SmallVector<Value> operands = op->getOperands();
    NamedAttrList attributes(op->getAttrs());
    Role role = replacement->role;
    if (role == Role::MakesStatic || role == Role::MakesMutable)
      attributes.assign(
          {{"index", builder.getI64IntegerAttr(declare(op, role == Role::MakesMutable, tables))}});
    else if (role == Role::FillsFromFile)
      operands.push_back(
          importer::createOp(builder, op->getLoc(), "_ModelAsset", operands[1], operands[1].getType(), {})
              ->getResult(0));
    else if (!changes)
      attributes.erase(tf::kStateful);
    op->replaceAllUsesWith(importer::createOp(builder, op->getLoc(), replacement->own, operands,
                                              op->getResultTypes(), attributes));
    op->erase();
  }
  return changes;
}

} // namespace tensorspool
