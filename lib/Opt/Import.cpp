#include "tensorspool/Driver/Compile.h"
#include "tensorspool/Import/ImportGraph.h"
#include "tensorspool/Opt/Opt.h"
#include "tensorspool/Proto/Message.h"

namespace tensorspool::opt {

std::unique_ptr<llvm::MemoryBuffer> importAsText(const llvm::MemoryBuffer& graphDef,
                                                 llvm::ArrayRef<std::string> feeds,
                                                 llvm::ArrayRef<std::string> fetches) {
  llvm::StringRef given = graphDef.getBuffer();
  GraphSignature signature{.fetches = fetches.vec()};
  for (const std::string& feed : feeds)
    signature.feeds.push_back({.tensor = feed});
  try {
    runtime::require(!fetches.empty(), "Name the tensors to compute with -fetches");
    // A binary node has a tag of 0x12 before its op, and text never has one.
    std::string binary = given.contains('\x12') ? given.str() : proto::fromText("GraphDef", given);
    std::unique_ptr<mlir::MLIRContext> context = makeContext();
    std::string text;
    llvm::raw_string_ostream stream(text);
    importGraph(*context, binary, signature)->print(stream, mlir::OpPrintingFlags().enableDebugInfo());
    return llvm::MemoryBuffer::getMemBufferCopy(text, graphDef.getBufferIdentifier());
  } catch (const runtime::Error& error) {
    llvm::errs() << graphDef.getBufferIdentifier() << ":1:1: error: " << error.message;
    llvm::errs() << (error.origin.node.empty() ? "" : " (node '" + error.origin.node + "')") << "\n";
    return nullptr;
  }
}

} // namespace tensorspool::opt
