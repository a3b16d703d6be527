#include "tensorspool/TensorFlow/Xla/Plan.h"

#include "tensorspool/Proto/Message.h"
#include "tensorspool/Xla/ExportGraph.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>
#include <mutex>
#include <random>

namespace tensorspool::interop {

using namespace runtime;

namespace {

/// A plan may end with a kernel, while TensorFlow holds the lock of its functions. The next plan removes its.
struct Retired {
  std::mutex mutex;
  std::vector<std::string> functions;
};
Retired& retired = *new Retired;

void removeRetired() {
  std::unique_lock lock(retired.mutex);
  std::vector<std::string> functions = std::exchange(retired.functions, {});
  lock.unlock();
  for (const std::string& function : functions)
    TFE_ContextRemoveFunction(eagerContext(), function.c_str(), Status());
}

/// A saved model keeps it, and may meet the plans of another process.
std::string freshName() {
  std::random_device random;
  return "__tensorspool_xla_" + llvm::utohexstr(uint64_t{random()} << 32 | random(), /*LowerCase=*/true);
}

std::vector<proto::Message> functionsOf(const std::string& graph) {
  return proto::Message(graph)
      .message(proto::GraphDef::library)
      .messages(proto::FunctionDefLibrary::function);
}

} // namespace

void refuseForXla(const std::string& message) {
  llvm::SmallVector<llvm::StringRef> parts;
  Origin origin;
  if (llvm::Regex("node n[0-9]+/([[:alnum:]_]+)/([^/]*)/-/([[:alnum:]_./-]*)").match(message, &parts))
    origin = {parts[1].str(), parts[3].str(), parts[2].str()};
  throw Refusal(message.substr(0, message.find('\n')), origin);
}

Plan::Plan(const xla::Bufferizer& bufferizer, xla::Guesses guesses, bool wholeLoops)
    : guesses(std::move(guesses)), wholeLoops(wholeLoops), name(freshName()) {
  rewriting([&] {
    program = bufferizer.bufferize(this->guesses);
    graph = xla::exportGraph(*program.module, name, wholeLoops);
  });
  program.module = nullptr;
  removeRetired();
  for (proto::Message function : functionsOf(graph)) {
    Status status;
    TFE_ContextAddFunctionDef(eagerContext(), function.serialized().data(), function.serialized().size(),
                              status);
    status.check();
  }
}

Plan::~Plan() {
  std::scoped_lock lock(retired.mutex);
  for (proto::Message function : functionsOf(graph))
    retired.functions.emplace_back(function.message(proto::FunctionDef::signature).bytes(proto::OpDef::name));
}

std::vector<Handle> Plan::run(llvm::ArrayRef<Handle> tensors, const std::string& device) const try {
  EagerOp op(name.c_str());
  op.on(device);
  for (const Handle& tensor : tensors)
    op.input(tensor.get());
  int outputs = 1;
  for (const xla::Result& result : program.results)
    outputs += result.outputs;
  return op.execute(outputs);
} catch (const Error& error) {
  // The program itself never raises, so this is XLA failing to compile it.
  if (llvm::is_contained({Code::InvalidArgument, Code::Unimplemented, Code::NotFound, Code::Internal,
                          Code::FailedPrecondition, Code::Unknown},
                         error.code))
    refuseForXla(error.message);
  throw;
}

bool Plan::hasPins() const {
  return llvm::any_of(program.questions,
                      [](const auto& question) { return question.kind == xla::Check::Pin; });
}

} // namespace tensorspool::interop
