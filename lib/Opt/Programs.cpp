#include "Programs.h"

#include "tensorspool/Analysis/Ops.h"
#include "tensorspool/Dialect/TF/TFDialect.h"
#include "tensorspool/Driver/Compile.h"
#include "tensorspool/Import/Signatures.h"
#include "tensorspool/Xla/Bufferize.h"
#include "tensorspool/Xla/ExportGraph.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

using namespace mlir;

namespace tensorspool::opt {
namespace {

using runtime::require;

SmallVector<Operation*> opsOf(ModuleOp module) {
  return opsWhere(module, [](Operation*) { return true; });
}

/// A copy of the module as the importer would have made it. A node is named for its op's number in the
/// original, as in "#3", which no real node is.
OwningOpRef<ModuleOp> asImported(ModuleOp original) {
  auto main = original.lookupSymbol<func::FuncOp>("main");
  require(main && main.getBody().hasOneBlock(), "The module has no function @main of one block");
  OwningOpRef<ModuleOp> module = original.clone();
  for (auto [number, op] : llvm::enumerate(opsOf(*module))) {
    runtime::Origin origin{tfName(op).str(), "#" + std::to_string(number)};
    op->setLoc(tf::locationOf(op->getContext(), origin));
    if (tfName(op).empty() && !isa<ModuleOp, func::FuncOp, func::ReturnOp, func::CallOp, tensor::CastOp>(op))
      throw runtime::Error(runtime::Code::Unimplemented, "Expected an op of the tf dialect", origin);
  }
  xla::outlineRegions(*module, "region");
  module->walk([](Operation* op) {
    OpBuilder builder(op);
    // TensorFlow's own text calls the handle of an array a scalar, and its kernels make a vector.
    for (Value result : op->getResults())
      if (isa<TensorType>(result.getType()) && dtypeOf(result) == runtime::DType::Resource)
        result.setType(UnrankedTensorType::get(cast<TensorType>(result.getType()).getElementType()));
    if (isa<tensor::CastOp>(op)) {
      op->replaceAllUsesWith(
          createTf(builder, op->getLoc(), Op::Identity, op->getResultTypes(), op->getOperands()));
      op->erase();
    } else if (!completeAttributes(op) && is(op, Op::MlirLocalVarOp)) {
      op->setAttr(tf::kStateful, builder.getUnitAttr());
    }
  });
  return module;
}

void replaceContents(ModuleOp module, ModuleOp with) {
  module.getBodyRegion().takeBody(with.getBodyRegion());
}

std::string describe(const xla::Check& check) {
  std::string what = check.kind == xla::Check::Bound ? "needs room for {}"
                     : check.kind == xla::Check::Pin ? "needs the size {} as a constant"
                                                     : check.message;
  return check.origin.op + ": " + what;
}

} // namespace

Location locationOf(ModuleOp module, const runtime::Origin& origin) {
  SmallVector<Operation*> ops = opsOf(module);
  size_t number = 0;
  StringRef node = origin.node;
  bool isNumbered = node.consume_front("#") && llvm::to_integer(node, number) && number < ops.size();
  return isNumbered ? ops[number]->getLoc() : module.getLoc();
}

void evaluate(ModuleOp module) {
  std::unique_ptr<Executable> executable = compileToMemory(*asImported(module), {});
  OwningOpRef<ModuleOp> constants = ModuleOp::create(module.getLoc());
  auto builder = OpBuilder::atBlockEnd(constants->getBody());
  auto main = func::FuncOp::create(builder, module.getLoc(), "main", builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(main.addEntryBlock());
  SmallVector<Value> results;
  for (const runtime::Tensor& tensor : executable->program.run({})) {
    require(tf::toAttribute(module.getContext(), tensor) != nullptr, "@main returns a variant or a resource");
    results.push_back(createConstant(builder, module.getLoc(), tensor));
  }
  func::ReturnOp::create(builder, module.getLoc(), results);
  main.setType(builder.getFunctionType({}, ValueRange(results).getTypes()));
  replaceContents(module, *constants);
}

void bufferizeCollections(ModuleOp module, std::optional<int64_t> capacity) {
  OwningOpRef<ModuleOp> imported = asImported(module);
  xla::Signature signature;
  for (Value argument : imported->lookupSymbol<func::FuncOp>("main").getArguments()) {
    auto type = dyn_cast<TensorType>(argument.getType());
    auto handle = type ? dyn_cast<tf::ResourceType>(type.getElementType()) : nullptr;
    if (handle && handle.getSubtypes().size() == 1)
      type = handle.getSubtypes()[0];
    runtime::DType dtype = type ? tf::dtypeOf(type) : runtime::DType::Invalid;
    require(dtype != runtime::DType::Invalid && !holdsObjects(dtype) && type.hasStaticShape(),
            "The arguments of @main must be tensors or variables of numbers, with static shapes");
    signature.arguments.push_back(
        {handle ? xla::Argument::Variable : xla::Argument::Tensor, {dtype, tf::shapeOf(type)}});
  }
  xla::Bufferized program = xla::Bufferizer(std::move(imported), signature).bufferize({.capacity = capacity});
  xla::outlineRegions(*program.module, "region");
  replaceContents(module, *program.module);
  Builder builder(module);
  module->setAttr("spool.checks", builder.getArrayAttr(llvm::map_to_vector(
                                      program.checks, [&](const xla::Check& check) -> Attribute {
                                        return builder.getStringAttr(describe(check));
                                      })));
}

} // namespace tensorspool::opt
