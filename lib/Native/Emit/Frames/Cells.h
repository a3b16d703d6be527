#pragma once

#include "Array.h"

#include <map>

namespace tensorspool::native {

/// Which of a frame's slots and scratch blocks are in use at the point being emitted, and by how many values.
/// A copy is a snapshot, to which each branch of a conditional goes back.
class Cells {
public:
  /// What a cell is for, and which free ones can serve: a scratch block's bytes, the bytes of the buffer that
  /// a slot keeps for the loop's next step, or one of these.
  static constexpr int64_t kEmptied = -1, kAnySize = -2, kWorkspace = -3;
  static int64_t keptBytes(DType dtype, const runtime::Shape& shape);

  /// Slots count up from 0, and scratch blocks down.
  static bool isSlot(Cell cell) { return cell >= 0; }
  static int64_t scratchOffset(Cell cell) { return -1 - cell; }

  explicit Cells(runtime::ProgramImage& image) : image_(&image) {}

  Cell newSlot(int64_t keptBytes = kEmptied);
  Cell newScratch(int64_t bytes);
  /// Takes a slot that is not in use.
  void claim(Cell slot, int64_t keptBytes);

  void hold(const Array& array);
  void drop(const Array& array);
  int holders(Cell cell) const { return live_.at(cell).holders; }
  /// Frees the cells that nobody holds, and returns the slots among them that must be emptied.
  llvm::SmallVector<Cell> sweep();

private:
  struct Use {
    int holders = 0;
    int64_t bytes = kEmptied;
  };
  /// Keyed by whether it is a slot, and by its bytes.
  using FreeCells = std::map<std::pair<bool, int64_t>, llvm::SmallVector<Cell>>;
  std::optional<Cell> reuse(bool slot, int64_t bytes);

  runtime::ProgramImage* image_;
  llvm::DenseMap<Cell, Use> live_;
  llvm::SmallVector<Cell> perhapsIdle_;
  FreeCells free_;
};

} // namespace tensorspool::native
