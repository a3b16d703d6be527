#pragma once

#include "Cells.h"
#include "Code.h"

namespace tensorspool::native {

/// How an array is handed to the runtime.
struct Passed {
  Array array;
  bool donated = false;
  /// Where set, the elements are not passed.
  std::optional<runtime::Source> placeholder;
};

/// The variables that mirror a runtime::Cursor.
struct CursorVariables {
  llvm::AllocaInst *list, *data, *isSet, *length, *room;
};

/// The generated code's side of runtime/Abi.h: memory for arrays, and calls of the runtime.
class Frame {
public:
  Frame(Code& code, runtime::ProgramImage& image);

  Cells cells;
  /// Inside a loop, a slot keeps its buffer for the next step.
  int loopDepth = 0;
  /// False in a tile whose failure makes other code run, which words the error.
  bool wordsErrors = true;
  /// While Code::isScalar: the block that starts the region, and how much private memory a tile needs, as
  /// computed there.
  struct PrivateMemory {
    llvm::BasicBlock* before;
    Ir bytes;
  };
  std::optional<PrivateMemory> privateMemory;
  /// All that a GPU's kernel has allocated so far.
  std::vector<Array> teamMemory;

  Ir slotAddress(Cell slot) { return code_.offset(here_.slots, code_.index(slot * sizeof(runtime::Tensor))); }
  /// The tensor that a slot has just been given.
  Array inSlot(Cell slot, DType dtype, const runtime::Shape& shape);
  Array ofConstant(mlir::DenseElementsAttr elements);

  /// Uninitialised. Memory in a slot can outlive a step of a loop, and be kept by a kernel without a copy.
  Array allocate(DType dtype, const Dims& dims, bool inSlot = false);
  /// The array itself if it is contiguous memory already.
  Array contiguous(const Array& array);
  /// The same for any memory, whatever its strides.
  Array inMemory(const Array& array) { return array.kind == Array::Memory ? array : contiguous(array); }
  Array copyOf(const Array& array, bool inSlot = false, int lanes = 0);
  /// Computed now, in registers if it fits them.
  Array stored(const Array& array);
  /// The value as the whole of a new slot, which shares memory with it where that is possible.
  Array share(const Array& array, bool donated = false);
  /// Emits `body` for the frame that the current function, an outlined one, is given.
  void inOwnFrame(llvm::function_ref<void()> body);
  /// Frees the cells that no value holds.
  void sweep();

  /// Calls tensorspool_new_item.
  Ir newItem(Cell list, Ir index, const Array& item);

  /// Runs the op's kernel, with its results going to `slots`.
  void callKernel(mlir::Operation* op, llvm::ArrayRef<Passed> operands, llvm::ArrayRef<Cell> slots);
  /// Ends the block with the error that the op's kernel gives for these operands.
  void refuse(mlir::Operation* op, llvm::ArrayRef<Passed> operands);
  /// Ends the block with an InvalidArgument.
  void fail(mlir::Operation* op, llvm::StringRef message);
  /// Ends the block, and makes the tile fail.
  void giveUp();
  void stopIfInterrupted();

  /// Memory that holds the values until the next call.
  Ir words(llvm::ArrayRef<Ir> values);
  Ir self() const { return here_.self; }

  const CursorVariables& cursor(Cell slot);
  /// Makes the slot's next read or write ask the runtime.
  void forgetCursor(Cell slot);

private:
  /// What belongs to the LLVM function being emitted.
  struct Locals {
    Ir self, slots, scratch, constants, interrupt;
    llvm::AllocaInst* words;
    llvm::BasicBlock* cancelled = nullptr;
    std::map<Cell, CursorVariables> cursors;
    std::map<Cell, llvm::AllocaInst*> workspaceBytes;
  };
  Locals enterFunction();

  struct Description {
    llvm::SmallVector<int64_t> constants;
    llvm::SmallVector<Ir> words;
  };
  void describe(Passed operand, Description& description);
  Description describeCall(mlir::Operation* op, llvm::ArrayRef<Passed> operands);
  /// Scratch memory of a size that only the run knows. It calls the runtime only to grow.
  Array workspace(Array array);
  /// Null unless its size is known before the region.
  Ir allocatePrivate(DType dtype, const Dims& dims);
  Array allocateForTeam(DType dtype, const Dims& dims);
  Ir table(llvm::ArrayRef<int64_t> constants);
  Ir store(Cell slot, const Passed& value);
  int64_t siteIndex(mlir::Operation* op);
  int64_t constantIndex(mlir::DenseElementsAttr elements);
  Ir invariant(Ir pointer, int64_t offset);

  Code& code_;
  runtime::ProgramImage& image_;
  Locals here_;
  llvm::DenseMap<mlir::Operation*, int64_t> sites_;
  llvm::DenseMap<mlir::Attribute, int64_t> constantIndices_;
};

} // namespace tensorspool::native
