#include "tensorspool/TensorFlow/GraphOp.h"

#include "OpKernels.h"
#include "tensorspool/TensorFlow/CallOp.h"
#include "tensorspool/TensorFlow/CompiledFunction.h"
#include "tensorspool/TensorFlow/Interrupts.h"
#include "tensorspool/TensorFlow/Shared.h"
#include "tensorspool/TensorFlow/Xla/XlaFunction.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/ThreadPool.h>

namespace tensorspool::interop {

using namespace runtime;

namespace {

struct NativeCall {
  NativeCall(const std::string& key, const Source& source)
      : function(sharedByKey<CompiledFunction>(key, source)->restarted()) {}

  bool mayWait() const { return function->report().mayWait; }

  void run(TF_OpKernelContext* context, const std::string& tokens, const std::atomic<bool>& interrupt) const {
    std::vector<Tensor> results = function->call(inputsOf(context), interrupt);
    for (auto [index, result] : llvm::enumerate(results))
      setOutput(context, index, (tokens.at(index) == '1' ? toTensorFlowOrToken : toTensorFlow)(result));
  }

  std::shared_ptr<CompiledFunction> function;
};

struct XlaCall {
  XlaCall(const std::string& key, const Source& source) : function(sharedByKey<XlaFunction>(key, source)) {}

  /// Its parts are functions of TensorFlow's.
  static bool mayWait() { return true; }

  void run(TF_OpKernelContext* context, const std::string& tokens, const std::atomic<bool>& interrupt) try {
    Status status;
    std::vector<Handle> inputs;
    for (const Owned<TF_Tensor>& input : inputsOf(context))
      inputs.emplace_back(newHandle(input.get(), status));
    // The eager context may know this process by another job and task.
    TF_StringView name = TF_GetDeviceName(context);
    llvm::StringRef device = llvm::StringRef(name.data, name.length).rsplit('/').second;
    std::vector<Handle> results = function->call(std::move(inputs), "/" + device.str(),
                                                 {tokens, device.contains("CPU:"), streams, interrupt});
    for (auto [index, result] : llvm::enumerate(results))
      setOutput(context, index, resolve(result.get(), status).get());
  } catch (Refusal& refusal) {
    refusal.message.insert(0, "XLA cannot run an op, because ");
    throw;
  }

  std::shared_ptr<XlaFunction> function;
  Streams streams;
};

template <class Call>
struct GraphKernel {
  Call call;
  /// JSON: each node's op and where the user wrote it, by "function/node".
  std::string places;
  /// A character per result: '1' where a token may stand for it.
  std::string tokens;
};

std::string placeOf(const Origin& origin, const std::string& places) {
  llvm::json::Value table = llvm::expectedToOptional(llvm::json::parse(places)).value_or(nullptr);
  const llvm::json::Object* nodes = table.getAsObject();
  // The function is followed by "function/node" of each call that led to it, where it has several.
  auto keys = llvm::to_vector_of<std::string>(llvm::split(origin.function, " called by "));
  keys[0] += "/" + origin.node;
  std::string text;
  for (const std::string& key : keys)
    if (auto place = nodes ? nodes->getString(key) : std::nullopt)
      text += text.empty() ? "\n  " + place->str() : "\n  called from " + place->split(" at ").second.str();
  return text;
}

template <class Call>
void* create(TF_OpKernelConstruction* construction) try {
  auto get = [&](const char* name) { return attribute(construction, name); };
  if (std::string format = get("format"); format != kCallFormat)
    fail(Code::FailedPrecondition, "This op was made by another version of tensorspool. Its format is '",
         format, "', and this version reads '", kCallFormat,
         "'. Install one version everywhere, and trace again.");
  if (optionalAttribute(construction, kMadeHere).empty())
    eagerContext(); // That also sets the number of threads.
  // TensorFlow's hash of a graph skips a name such as "_places", so a script may be moved or edited.
  return new GraphKernel<Call>{Call(get("key"), Source(get("graph"), get("ops"), get("interface"))),
                               optionalAttribute(construction, "_places"), get("tokens")};
} catch (const std::exception&) {
  TF_OpKernelConstruction_Failure(construction, currentFailure());
  return nullptr;
}

template <class Call>
void compute(void* state, TF_OpKernelContext* context) {
  auto& kernel = *static_cast<GraphKernel<Call>*>(state);
  try {
    Interruptible running(AtCtrlC::StopUnlessNearlyDone);
    kernel.call.run(context, kernel.tokens, running.flag());
  } catch (const std::exception&) {
    TF_OpKernelContext_Failure(
        context, currentFailure([&](const Origin& origin) { return placeOf(origin, kernel.places); }));
  }
}

/// Starts a thread whenever none is idle. Never destroyed, as its calls may outlast the interpreter.
llvm::ThreadPoolInterface& waitingThreads() {
  constexpr unsigned kMostThreads = 1 << 14;
  static auto* const threads = new llvm::DefaultThreadPool(llvm::hardware_concurrency(kMostThreads));
  return *threads;
}

/// What a call waits for may need a thread of TensorFlow's inter-op pool, so such a call gives its own back.
template <class Call>
void start(void* state, TF_OpKernelContext* context, TF_AsyncOpKernelDoneCallback* done) {
  auto work = [=](TF_AsyncOpKernelDoneCallback* callback) {
    compute<Call>(state, context);
    TF_RunAsyncOpKernelDoneCallback(callback);
  };
  // From 2.22 on, running the callback deletes it. Before, it lasts only until this returns.
  static const bool isOurs = llvm::StringRef(TF_Version()).compare_numeric("2.22") >= 0;
  if (!static_cast<GraphKernel<Call>*>(state)->call.mayWait())
    work(done);
  else if (isOurs)
    waitingThreads().async([=] { work(done); });
  else
    waitingThreads().async([=, copy = *done]() mutable { work(&copy); });
}

template <class Call>
void registerCall(const char* name, bool isStateful) {
  registerOp({name,
              {"args: Tin"},
              {"results: Tout"},
              {"Tin: list(type) >= 0", "Tout: list(type) >= 0", "key: string", "graph: string", "ops: string",
               "interface: string", "format: string", "tokens: string"},
              isStateful,
              /*runsAnywhere=*/std::is_same_v<Call, XlaCall>},
             create<Call>, start<Call>, [](void* state) { delete static_cast<GraphKernel<Call>*>(state); });
  // A function may use the variables of several devices. The ops that it runs on each go where that lives.
  if (exemptFromColocation && colocationExemptions)
    exemptFromColocation(colocationExemptions(), name);
}

} // namespace

void registerGraphOps() {
  registerCall<NativeCall>("TensorspoolCall", /*isStateful=*/false);
  registerCall<NativeCall>(kStatefulCallOp, /*isStateful=*/true);
  registerCall<XlaCall>("TensorspoolXlaCall", /*isStateful=*/true);
}

} // namespace tensorspool::interop
