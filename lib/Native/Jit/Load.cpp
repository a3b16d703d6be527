#include "tensorspool/Native/Machine.h"
#include "tensorspool/runtime/Abi.h"
#include "tensorspool/runtime/Stopwatch.h"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/EPCDynamicLibrarySearchGenerator.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>

namespace tensorspool::native {

using namespace llvm;
using namespace runtime;

namespace {

void orThrow(llvm::Error error) {
  if (error)
    fail(Code::Internal, "Could not load the compiled code: ", toString(std::move(error)));
}

template <class T>
T orThrow(Expected<T> result) {
  orThrow(result.takeError());
  return std::move(*result);
}

/// A session of its own for each program, so that its code goes when it does.
struct Session {
  Session() : session(orThrow(orc::SelfExecutorProcessControl::Create())), linker(session) {}
  ~Session() { consumeError(session.endSession()); }

  orc::ExecutionSession session;
  orc::ObjectLinkingLayer linker;
};

} // namespace

LoadedCode load(StringRef object, StringRef symbol) {
  auto loaded = std::make_shared<Session>();
  orc::ExecutionSession& session = loaded->session;
  orc::JITDylib& library = session.createBareJITDylib("program");
  orc::SymbolMap symbols;
  auto offer = [&](StringRef name, auto* function) {
    symbols[session.intern(("tensorspool_" + name).str())] = {orc::ExecutorAddr::fromPtr(function),
                                                              JITSymbolFlags::Exported};
  };
  offer("call", tensorspool_call);
  offer("refuse", tensorspool_refuse);
  offer("fail", tensorspool_fail);
  offer("cancel", tensorspool_cancel);
  offer("store", tensorspool_store);
  offer("mark", tensorspool_mark);
  offer("own", tensorspool_own);
  offer("release", tensorspool_release);
  offer("swap", tensorspool_swap);
  offer("after_read", tensorspool_after_read);
  offer("after_write", tensorspool_after_write);
  offer("after_append", tensorspool_after_append);
  offer("multiply", tensorspool_multiply);
  offer("multiply_batch", tensorspool_multiply_batch);
  offer("new_item", tensorspool_new_item);
  offer("run_tiles", tensorspool_run_tiles);
  offer("give_up", tensorspool_give_up);
  offer("multiply_ahead", tensorspool_multiply_ahead);
  offer("multiply_later", tensorspool_multiply_later);
  offer("finish_products", tensorspool_finish_products);
  offer("complex_function", tensorspool_complex_function);
  offer("in_parallel", tensorspool_in_parallel);
  orThrow(library.define(orc::absoluteSymbols(std::move(symbols))));
  // Loading this finds the C library too.
  library.addGenerator(orThrow(orc::EPCDynamicLibrarySearchGenerator::Load(session, "libm.so.6")));
  orThrow(loaded->linker.add(library, MemoryBuffer::getMemBufferCopy(object)));
  return {loaded, orThrow(session.lookup({&library}, symbol)).getAddress().toPtr<Program::Entry>()};
}

} // namespace tensorspool::native
