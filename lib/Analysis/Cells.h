// What the mutable arrays and stacks of TensorFlow 1 hold. Where every use of a handle is known, whatever is
// read through it is like something that was written, so one fact serves for all its items.
#pragma once

#include "Rules.h"

#include <deque>

namespace tensorspool {

class Cells {
public:
  explicit Cells(mlir::func::FuncOp function);

  /// Infers the results of an op on a cell. Returns the ops that read it, if they may now give more.
  llvm::ArrayRef<mlir::Operation*> visit(Inference& at);

private:
  struct Cell {
    Fact item;
    int64_t length = -1;
    llvm::SmallVector<mlir::Operation*> readers;
  };
  void add(mlir::Operation* creator);

  std::deque<Cell> cells_;
  llvm::DenseMap<mlir::Operation*, Cell*> cellOf_;
};

} // namespace tensorspool
