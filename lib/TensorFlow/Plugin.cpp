#include "tensorspool/TensorFlow/Plugin.h"

#include "tensorspool/Proto/Message.h"
#include "tensorspool/TensorFlow/CompiledFunction.h"
#include "tensorspool/TensorFlow/Shared.h"

#include <llvm/ADT/SetVector.h>

namespace tensorspool::interop {

using namespace proto;
using optimizer::Policy;

namespace {

/// These two are laid out as in TensorFlow's grappler.h.
struct TP_Optimizer {
  size_t size;
  void* extension;
  void* (*create)();
  void (*optimize)(void*, const TF_Buffer*, const TF_GrapplerItem*, TF_Buffer*, TF_Status*);
  void (*destroy)(void*);
};
struct TP_OptimizerRegistrationParams {
  size_t size;
  void* extension;
  int32_t version[3];
  const char* deviceType;
  void* configs;
  TP_Optimizer* optimizer;
};

constexpr size_t kKeptFunctions = 32, kKeptReasons = 16;
/// The status by which an optimizer says that it has changed nothing.
constexpr int kAborted = 10;
/// A field of OpInfo.TensorProperties.
constexpr uint32_t kShapeOfProperties = 2;

/// Never destroyed, as TensorFlow's threads may outlive Python.
struct Shared {
  std::mutex mutex;
  std::optional<Policy> sessions, functions;
  /// A library may trace a function again for each use, and each iterator prepares its functions again.
  std::deque<std::shared_ptr<CompiledFunction>> compiled;
  std::deque<std::string> reasons;
}& shared = *new Shared;

thread_local Request* request;
/// Grappler goes over a graph twice, and calls an optimizer for each type of device in it. We act the first
/// time.
thread_local bool isNewGraph;

template <class T>
void keepLatest(std::deque<T>& latest, T item, size_t most) {
  std::scoped_lock lock(shared.mutex);
  std::erase(latest, item);
  latest.push_back(std::move(item));
  if (latest.size() > most)
    latest.pop_front();
}

std::vector<std::string> namesIn(const TF_GrapplerItem* item, auto measure, auto list) {
  Status status;
  int count = 0;
  size_t bytes = 0;
  measure(item, &count, &bytes, status);
  status.check();
  std::vector<char*> starts(count);
  std::vector<size_t> lengths(count);
  std::string storage(bytes, '\0');
  list(item, starts.data(), lengths.data(), count, storage.data(), bytes, status);
  status.check();
  std::vector<std::string> names;
  for (auto [start, length] : llvm::zip(starts, lengths))
    names.emplace_back(start, length);
  return names;
}

/// The shapes that Grappler infers.
class Properties {
public:
  explicit Properties(const TF_GrapplerItem* item) : item_(item) {}

  std::vector<runtime::Shape> operator()(const std::string& node) {
    if (!properties_) {
      properties_.reset(TF_NewGraphProperties(item_), TF_DeleteGraphProperties);
      TF_InferStatically(properties_.get(), /*assume_valid_feeds=*/true, /*aggressive=*/false, false, false,
                         Status());
    }
    int count = 0;
    TF_GetOutputPropertiesListSize(properties_.get(), node.c_str(), &count, Status());
    std::vector<Owned<TF_Buffer>> owners;
    std::vector<TF_Buffer*> buffers(count);
    for (TF_Buffer*& buffer : buffers)
      buffer = owners.emplace_back(TF_NewBuffer()).get();
    TF_GetOutputPropertiesList(properties_.get(), node.c_str(), buffers.data(), count, Status());
    std::vector<runtime::Shape> shapes;
    for (const TF_Buffer* buffer : buffers) {
      Message shape = Message(bytesOf(buffer)).message(kShapeOfProperties);
      shapes.push_back(shape.integer(TensorShapeProto::unknown_rank) ? runtime::Shape::unranked()
                                                                     : runtime::Shape());
      for (Message dim : shape.messages(TensorShapeProto::dim))
        shapes.back().append(dim.integer(Dim::size));
    }
    return shapes;
  }

  static std::string_view bytesOf(const TF_Buffer* buffer) {
    return {static_cast<const char*>(buffer->data), buffer->length};
  }

private:
  const TF_GrapplerItem* item_;
  std::shared_ptr<TF_GraphProperties> properties_;
};

optimizer::Outcome rewrite(std::string_view graph, const TF_GrapplerItem* item, const Policy& policy) {
  Owned<TF_Graph> registry(TF_NewGraph());
  auto definitionOf = [&](const std::string& op) {
    Owned<TF_Buffer> buffer(TF_NewBuffer());
    TF_GraphGetOpDef(registry.get(), op.c_str(), buffer.get(), Status());
    return std::string(Properties::bytesOf(buffer.get()));
  };
  auto compile = [](const optimizer::PartSource& part) {
    auto function = sharedByKey<CompiledFunction>(part.key, Source(part.graph, part.ops, part.interface));
    keepLatest(shared.compiled, function, kKeptFunctions);
    return function->report();
  };
  return optimizer::rewrite({graph, namesIn(item, TF_GetFetchNodesListSize, TF_GetFetchNodesList),
                             namesIn(item, TF_GetNodesToPreserveListSize, TF_GetNodesToPreserveList),
                             definitionOf, Properties(item), compile},
                            policy);
}

/// Grappler drops the arguments that are not used.
bool isAbout(const Request& request, llvm::ArrayRef<Message> arguments, size_t results) {
  if (!request.signature)
    return true;
  const std::vector<std::string>& names = request.signature->first;
  return results == request.signature->second && llvm::all_of(arguments, [&](Message node) {
           auto index = static_cast<size_t>(node.entry(NodeDef::attr, "index").integer(AttrValue::i));
           return index < names.size() && node.bytes(NodeDef::name) == names[index];
         });
}

/// The new graph, or nothing.
std::string optimize(std::string_view graph, const TF_GrapplerItem* item) {
  std::unique_lock lock(shared.mutex);
  if (!request && !shared.sessions)
    return {};
  std::optional<Policy> sessions = shared.sessions, functions = shared.functions;
  lock.unlock();

  std::vector<Message> arguments;
  size_t results = 0;
  bool hasLoop = false;
  for (Message node : Message(graph).messages(GraphDef::node)) {
    // A graph that has not been placed is not about to run. It may be on its way to a file.
    if (!node.bytes(NodeDef::device).starts_with("/job:"))
      return {};
    std::string_view op = node.bytes(NodeDef::op);
    if (op == "_Arg")
      arguments.push_back(node);
    results += op == "_Retval";
    hasLoop |= op == "LoopCond";
  }
  bool isRequested = request && isAbout(*request, arguments, results),
       isFunction = arguments.size() + results > 0;
  const std::optional<Policy>& policy = isRequested ? request->policy : isFunction ? functions : sessions;
  if (!policy || (!isRequested && isFunction && !hasLoop))
    return {};
  Policy possible = *policy;
  possible.isEager &= serializeResourceHandle != nullptr;
  optimizer::Outcome outcome = rewrite(graph, item, possible);
  std::string rewritten = std::exchange(outcome.graph, {});
  if (isRequested) {
    lock.lock();
    request->outcome = std::move(outcome);
  } else if (hasLoop) {
    for (std::string& reason : outcome.reasons)
      keepLatest(shared.reasons, std::move(reason), kKeptReasons);
  }
  return rewritten;
}

void answer(void*, const TF_Buffer* graph, const TF_GrapplerItem* item, TF_Buffer* result,
            TF_Status* status) try {
  std::string rewritten = std::exchange(isNewGraph, false) ? optimize(Properties::bytesOf(graph), item) : "";
  if (rewritten.empty())
    return TF_SetStatus(status, kAborted, "");
  Owned<TF_Buffer> copy(TF_NewBufferFromString(rewritten.data(), rewritten.size()));
  std::swap(*result, *copy);
} catch (const std::exception& error) { // TensorFlow logs it, and runs the graph that it had.
  TF_SetStatus(status, static_cast<int>(runtime::Code::Internal),
               (std::string("tensorspool: ") + error.what()).c_str());
}

} // namespace

Request* exchangeRequest(Request* next) { return std::exchange(request, next); }

std::optional<optimizer::Outcome> outcomeOf(const Request& asked) {
  std::scoped_lock lock(shared.mutex);
  return asked.outcome;
}

void setPolicies(std::optional<Policy> sessions, std::optional<Policy> functions) {
  std::scoped_lock lock(shared.mutex);
  shared.sessions = std::move(sessions);
  shared.functions = std::move(functions);
}

std::vector<std::string> latestReasons() {
  std::scoped_lock lock(shared.mutex);
  return {shared.reasons.begin(), shared.reasons.end()};
}

void describePlugin(void* parameters) {
  static size_t registered = 0;
  auto& plugin = *static_cast<TP_OptimizerRegistrationParams*>(parameters);
  plugin.deviceType = kPluginDevices.at(registered++);
  plugin.optimizer->create = []() -> void* { return &(isNewGraph = true); };
  plugin.optimizer->optimize = answer;
  plugin.optimizer->destroy = [](void*) {};
}

} // namespace tensorspool::interop
