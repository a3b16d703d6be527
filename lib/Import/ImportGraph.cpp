#include "tensorspool/Import/ImportGraph.h"

#include "ModuleBuilder.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

namespace tensorspool {

mlir::OwningOpRef<mlir::ModuleOp> importGraph(mlir::MLIRContext& context, std::string_view graphDef,
                                              const GraphSignature& signature, std::string_view opList) {
  using namespace importer;
  context.loadDialect<tf::TFDialect, mlir::func::FuncDialect>();
  mlir::OwningOpRef module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  proto::Message graph(graphDef);
  Library library(graph, proto::Message(opList));
  ModuleBuilder(*module, library)
      .addGraph(readGraph(&context, library, graph, signature), "main")
      .setPublic();
  return module;
}

} // namespace tensorspool
