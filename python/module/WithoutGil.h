#pragma once

#include <atomic>
#include <llvm/ADT/STLFunctionalExtras.h>

namespace tensorspool::python {

/// Releases the GIL around `work`, which should stop once its argument is true: at Ctrl-C in the main thread,
/// which then gets KeyboardInterrupt, or when the interpreter exits, after which a daemon thread never
/// returns.
void runWithoutGil(llvm::function_ref<void(const std::atomic<bool>&)> work);

} // namespace tensorspool::python
