#include "tensorspool/TensorFlow/Source.h"

#include "tensorspool/Proto/Tensors.h"

#include <llvm/Support/JSON.h>

namespace json = llvm::json;

namespace tensorspool::runtime {

static bool fromJSON(const json::Value& value, TensorType& type, json::Path path) {
  json::ObjectMapper fields(value, path);
  int64_t dtype = 0;
  std::optional<std::vector<int64_t>> dims;
  if (!fields || !fields.map("dtype", dtype) || !fields.map("shape", dims))
    return false;
  type = {proto::decodeDType(dtype), dims ? Shape(*dims) : Shape::unranked()};
  return true;
}

} // namespace tensorspool::runtime

namespace tensorspool {

static bool fromJSON(const json::Value& value, Feed& feed, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("tensor", feed.tensor) && fields.map("type", feed.type) &&
         fields.map("variable", feed.variable);
}

static bool fromJSON(const json::Value& value, CompileOptions& options, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.mapOptional("fallback", options.fallback) &&
         fields.mapOptional("cpu", options.cpu) && fields.mapOptional("optimize", options.optimize) &&
         fields.mapOptional("keep_stages", options.keepStages) &&
         fields.mapOptional("result_demands", options.resultDemands) &&
         fields.mapOptional("gpu", options.gpu) && fields.mapOptional("keeps_on_gpu", options.keepsOnGpu) &&
         fields.mapOptional("gradient_memory", options.gradientMemory);
}

namespace interop {

Source::Source(std::string graph, std::string ops, std::string_view interface)
    : graph(std::move(graph)), ops(std::move(ops)) {
  json::Value value = llvm::expectedToOptional(json::parse(interface)).value_or(nullptr);
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  runtime::require(
      fields && fields.map("feeds", signature.feeds) && fields.map("fetches", signature.fetches) &&
          fields.map("targets", signature.targets) && fields.map("elements", elements) &&
          fields.map("options", options) &&
          json::ObjectMapper(*value.getAsObject()->get("options"), root).mapOptional("capacity", capacity),
      "The program was made by another version of tensorspool");
}

mlir::OwningOpRef<mlir::ModuleOp> Source::import(mlir::MLIRContext& context) const {
  mlir::OwningOpRef<mlir::ModuleOp> module = importGraph(context, graph, signature, ops);
  doubtHints(*module, hints);
  return module;
}

} // namespace interop
} // namespace tensorspool
