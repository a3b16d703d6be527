#include "tensorspool/Driver/Compile.h"
#include "tensorspool/Opt/Opt.h"

#include <llvm/Support/InitLLVM.h>
#include <llvm/Support/ToolOutputFile.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Support/FileUtilities.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

using namespace mlir;
using namespace tensorspool;

int main(int argc, char** argv) {
  llvm::InitLLVM process(argc, argv);
  namespace cl = llvm::cl;
  cl::opt<bool> isGraph("import-graphdef", cl::desc("The input is a GraphDef, binary or text"));
  cl::list<std::string> feeds("feeds", cl::desc("The tensors of the GraphDef that @main takes"),
                              cl::CommaSeparated);
  cl::list<std::string> fetches("fetches", cl::desc("The tensors of the GraphDef that @main returns"),
                                cl::CommaSeparated);
  DialectRegistry registry;
  registerDialects(registry);
  registry.insert<arith::ArithDialect, tensor::TensorDialect>();
  opt::registerPasses();
  registerCanonicalizerPass();
  registerCSEPass();
  registerSymbolDCEPass();
  auto [inputPath, outputPath] = registerAndParseCLIOptions(argc, argv, "tensorspool's passes\n", registry);

  const MlirOptMainConfig given = MlirOptMainConfig::createFromCLOptions();
  MlirOptMainConfig config = given;
  config.allowUnregisteredDialects(true).setPassPipelineSetupFn([&](PassManager& pipeline) {
    LogicalResult result = given.setupPassPipeline(pipeline);
    opt::adaptToText(pipeline);
    return result;
  });

  std::string error;
  auto input = openInputFile(inputPath, &error);
  auto output = input ? openOutputFile(outputPath, &error) : nullptr;
  if (!output) {
    llvm::errs() << "error: " << error << "\n";
    return EXIT_FAILURE;
  }
  input = isGraph ? opt::importAsText(*input, feeds, fetches) : opt::prepareText(std::move(input));
  if (!input || failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
