#include "Variables.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/TF/OpSyntax.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Import/CreateOp.h"

#include <llvm/ADT/EquivalenceClasses.h>
#include <llvm/ADT/MapVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace tensorspool {

using namespace mlir;
using runtime::Code;
using runtime::Tensor;

namespace {

/// Each op that only reads a variable, and the op that does the same to a value.
constexpr std::pair<StringRef, StringRef> kReaders[] = {{"ReadVariableOp", "Identity"},
                                                        {"ResourceGather", "GatherV2"},
                                                        {"ResourceGatherNd", "GatherNd"},
                                                        {"VariableShape", "Shape"}};

StringRef valueVersion(Operation* op) {
  for (auto [reader, version] : kReaders)
    if (tfName(op) == reader)
      return version;
  return "";
}

/// Groups the handles that calls, loops and branches pass to one another.
class HandleGroups {
public:
  explicit HandleGroups(ModuleOp module) : symbols_(module) {
    module.walk([&](Operation* op) { visit(op); });
  }

  /// All the handles in the group of a VarHandleOp's, if they are only read, and as one dtype.
  std::optional<SmallVector<Value>> readOnly(Operation* variable) {
    groups_.insert(variable->getResult(0));
    SmallVector<Value> handles(groups_.members(variable->getResult(0)));
    auto agrees = [&](Operation* op) {
      return !op || !op->hasAttr("dtype") || op->getAttr("dtype") == variable->getAttr("dtype");
    };
    for (Value handle : handles)
      if (pinned_.contains(handle) || !agrees(handle.getDefiningOp()) ||
          !llvm::all_of(handle.getUsers(), agrees))
        return {};
    return handles;
  }

  /// Keeps these handles, and so their groups, from becoming values.
  void pin(ValueRange values) { pinned_.insert_range(llvm::make_filter_range(values, isHandle)); }

private:
  void connect(ValueRange from, ValueRange to) {
    for (auto [a, b] : llvm::zip(from, to))
      if (isHandle(a))
        groups_.unionSets(a, b);
  }

  void connectCallees(Operation* op, const tf::FunctionalOp& functional) {
    pin(op->getOperands().take_front(functional.firstArgument()));
    ValueRange arguments = op->getOperands().drop_front(functional.firstArgument());
    if (functional.kind == tf::FunctionalOp::Kind::Loop)
      connect(arguments, op->getResults());
    for (auto [index, callee] : llvm::enumerate(functional.callees)) {
      Block& body = symbols_.lookup<func::FuncOp>(callee.getAttr()).front();
      connect(arguments, body.getArguments());
      if (functional.givesResults(index))
        connect(op->getResults(), body.getTerminator()->getOperands());
    }
  }

  void visit(Operation* op) {
    StringRef name = tfName(op);
    ValueRange operands = op->getOperands(), results = op->getResults();
    if (auto function = dyn_cast<func::FuncOp>(op)) {
      if (function.isPublic()) {
        pin(function.getArguments());
        pin(function.front().getTerminator()->getOperands());
      }
    } else if (name == "Identity" || name == "IdentityN") {
      connect(operands, results);
    } else if (std::optional<tf::FunctionalOp> functional = tf::asFunctional(op)) {
      connectCallees(op, *functional);
    } else if (!valueVersion(op).empty()) {
      pin(results);
    } else if (!isa<func::ReturnOp>(op) &&
               !(name == "VarHandleOp" && cast<func::FuncOp>(op->getParentOp()).isPublic())) {
      pin(operands);
      pin(results);
    }
  }

  SymbolTable symbols_;
  llvm::EquivalenceClasses<Value> groups_;
  DenseSet<Value> pinned_;
};

void readAsValue(Operation* reader, TypeAttr dtype) {
  OpBuilder builder(reader);
  StringRef version = valueVersion(reader);
  SmallVector<Value> operands = reader->getOperands();
  NamedAttrList attributes(reader->getAttrs());
  attributes.erase(tf::kStateful);
  attributes.erase("dtype");
  attributes.set(version.starts_with("Gather") ? "Tparams" : "T", dtype);
  if (version == "GatherV2") {
    auto batchDims = cast<IntegerAttr>(attributes.get("batch_dims")).getInt();
    operands.push_back(importer::createConstant(builder, reader->getLoc(), static_cast<int32_t>(batchDims)));
    attributes.set("Taxis", TypeAttr::get(builder.getI32Type()));
  }
  reader->replaceAllUsesWith(
      importer::createOp(builder, reader->getLoc(), version, operands, reader->getResultTypes(), attributes));
  reader->erase();
}

/// Brings the signatures of functions, and the attributes that repeat types, in line with the values.
void refreshTypes(ModuleOp module) {
  Builder builder(module);
  module.walk([&](Operation* op) {
    if (auto function = dyn_cast<func::FuncOp>(op))
      function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                               function.front().getTerminator()->getOperandTypes()));
    StringRef name = tfName(op);
    std::optional<tf::FunctionalOp> functional = tf::asFunctional(op);
    if (name == "Identity") {
      op->setAttr("T", importer::dtypeList(builder, op->getOperandTypes())[0]);
    } else if (name == "IdentityN" || (functional && functional->kind == tf::FunctionalOp::Kind::Loop)) {
      op->setAttr("T", importer::dtypeList(builder, op->getOperandTypes()));
    } else if (functional) {
      op->setAttr("Tin", importer::dtypeList(
                             builder, op->getOperands().drop_front(functional->firstArgument()).getTypes()));
      op->setAttr("Tout", importer::dtypeList(builder, op->getResultTypes()));
    }
  });
}

/// One VarHandleOp for each variable, by its name.
auto mergeVariables(func::FuncOp main) {
  llvm::MapVector<ResourceName, Operation*, std::map<ResourceName, unsigned>> variables;
  for (Operation& op : llvm::make_early_inc_range(main.front())) {
    if (tfName(&op) != "VarHandleOp")
      continue;
    ResourceName name =
        resourceName(op.getAttrOfType<StringAttr>("container").getValue(),
                     op.getAttrOfType<StringAttr>("shared_name").getValue(), true, tf::originOf(op.getLoc()));
    if (auto [first, isNew] = variables.insert({name, &op}); !isNew) {
      op.replaceAllUsesWith(first->second);
      op.erase();
    }
  }
  return variables;
}

} // namespace

BoundVariables bindVariables(ModuleOp module, SavedGraph& saved,
                             const std::set<ResourceName>& initialisedLater) {
  auto main = module.lookupSymbol<func::FuncOp>("main");
  auto variables = mergeVariables(main);
  HandleGroups groups(module);
  BoundVariables bound;
  bound.areAssigned = !llvm::all_of(llvm::make_second_range(variables),
                                    [&](Operation* op) { return groups.readOnly(op).has_value(); });
  for (const auto& [name, op] : variables)
    if (initialisedLater.contains(name))
      groups.pin(op->getResults());
  std::vector<std::optional<SmallVector<Value>>> constantGroups;
  for (const auto& [name, op] : variables)
    constantGroups.push_back(groups.readOnly(op));

  llvm::MapVector<Operation*, TypeAttr> readers;
  SmallVector<Value> replacements;
  for (auto [variable, constants] : llvm::zip(variables, constantGroups)) {
    auto [name, op] = variable;
    runtime::Attributes declared = tf::siteOf(op).attributes;
    auto dtype = op->getAttrOfType<TypeAttr>("dtype");
    const auto& shape = declared.get<runtime::Shape>("shape");
    Tensor value = saved.savedValue(name);
    if (value.hasValue() &&
        (value.dtype() != tf::dtypeOf(dtype.getValue()) || !compatible(value.shape(), shape)))
      fail(Code::DataLoss, "The variable '", name.name, "' has dtype ", tf::dtypeOf(dtype.getValue()),
           " and shape ", shape, ", but its saved value has dtype ", value.dtype(), " and shape ",
           value.shape());

    if (!constants) {
      auto handle = tf::ResourceType::get(op->getContext(), {tf::tensorType(shape, dtype.getValue())});
      replacements.push_back(main.front().addArgument(RankedTensorType::get({}, handle), op->getLoc()));
      bound.names.push_back(name);
      bound.savedValues.push_back(std::move(value));
      continue;
    }
    if (!value.hasValue())
      fail(Code::FailedPrecondition, "The variable '", name.name, "' has no saved value. ",
           "Save the graph as a SavedModel, or freeze it");
    OpBuilder builder(op);
    replacements.push_back(
        importer::createConstant(builder, op->getLoc(), tf::toAttribute(op->getContext(), value)));
    for (Value handle : *constants) {
      handle.setType(UnrankedTensorType::get(dtype.getValue()));
      for (Operation* user : handle.getUsers())
        if (!valueVersion(user).empty())
          readers.insert({user, dtype});
    }
  }
  for (auto [variable, replacement] : llvm::zip(variables, replacements)) {
    variable.second->getResult(0).replaceAllUsesWith(replacement);
    variable.second->erase();
  }
  for (auto [reader, dtype] : readers)
    readAsValue(reader, dtype);
  refreshTypes(module);
  return bound;
}

} // namespace tensorspool
