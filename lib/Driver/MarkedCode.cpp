#include "tensorspool/Driver/MarkedCode.h"

#include "tensorspool/Native/Machine.h"
#include "tensorspool/Native/Marks.h"
#include "tensorspool/runtime/Serialize.h"

namespace tensorspool {

namespace {

/// Without the code of checkpointed loops, which is not marked.
std::string contentsOf(runtime::ProgramImage image) {
  for (runtime::Site& site : image.sites)
    if (site.attributes.find<runtime::Tensor>("code"))
      site.attributes.set("code", {false});
  return serialize(image);
}

} // namespace

runtime::Program::Entry MarkedCode::entry(const runtime::Program& program, Import import,
                                          const CompileOptions& options) {
  std::call_once(compiled_, [&] {
    try {
      mlir::OwningOpRef<mlir::ModuleOp> module = import();
      (*module)->setAttr(native::kMarked, mlir::UnitAttr::get(module->getContext()));
      CompiledObject compiled = compileToObject(*module, options);
      // The code runs with the image and the random generators of the usual program, so its own must be the
      // same.
      if (contentsOf(compiled.image) != contentsOf(program.image()))
        return;
      native::LoadedCode loaded = native::load(compiled.object, kEntrySymbol);
      code_ = std::move(loaded.keepAlive);
      entry_ = loaded.entry;
    } catch (const runtime::Error&) { // A profile with less detail is better than a failed call.
      entry_ = nullptr;
    }
  });
  return entry_;
}

} // namespace tensorspool
