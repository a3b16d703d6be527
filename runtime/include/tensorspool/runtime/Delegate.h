#pragma once

#include "tensorspool/runtime/Kernel.h"

namespace tensorspool::runtime {

/// Stands in for the kernel of one site, which has it as its attribute `code`. Through it, a program reaches
/// code that is not linked into a model's own library.
struct Delegate : Object {
  virtual void run(KernelCall& call) = 0;
};

} // namespace tensorspool::runtime
