// What the arrays and stacks that did not become lists hold. Where every use of a handle is known, whatever
// is read through it is like something that was written, so one fact serves for all its items.
#pragma once

#include "Rules.h"

#include <deque>

namespace tensorspool {

class Handles {
public:
  explicit Handles(mlir::func::FuncOp function);

  /// Infers the results of an op on such a handle. Returns the ops that read it, if they may now give more.
  llvm::ArrayRef<mlir::Operation*> visit(Inference& at);

private:
  struct Held {
    Fact item;
    int64_t length = -1;
    llvm::SmallVector<mlir::Operation*> readers;
  };
  void add(mlir::Operation* creator);

  std::deque<Held> handles_;
  llvm::DenseMap<mlir::Operation*, Held*> heldBy_;
};

} // namespace tensorspool
