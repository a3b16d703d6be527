// Imports any bytes as a GraphDef, binary or text. What is accepted must be valid IR.
#include "tensorspool/Import/Resources.h"
#include "tensorspool/Import/Survey.h"
#include "tensorspool/Proto/Message.h"

#include <mlir/IR/Verifier.h>

using namespace tensorspool;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    std::string graph(data, size);
    if (graph.starts_with("node"))
      graph = proto::fromText("GraphDef", graph);
    GraphSignature signature{.fetches = finalNodes(graph, "")};
    for (const runtime::Origin& origin : neededNodes(graph, signature))
      if (origin.op == "Placeholder" && origin.function.empty())
        signature.feeds.push_back({origin.node});
    if (!signature.fetches.empty())
      findRestored(graph, signature.fetches.back());
    neededInitialisers(graph, signature.fetches, signature);
    drawsLeftToXla(graph, signature);
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    if (failed(mlir::verify(*importGraph(context, graph, signature))))
      std::abort();
  } catch (const runtime::Error&) { // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
