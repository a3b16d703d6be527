#include "Cells.h"

namespace tensorspool::native {

int64_t Cells::keptBytes(DType dtype, const runtime::Shape& shape) {
  int64_t bytes = elementCount({elementCount(shape), sizeOf(dtype)});
  return !isInline(dtype) ? kEmptied : bytes < 0 ? kAnySize : bytes;
}

std::optional<Cell> Cells::reuse(bool slot, int64_t bytes) {
  // A slot that was claimed is still listed as free.
  for (llvm::SmallVector<Cell>& cells = free_[{slot, bytes}]; !cells.empty();)
    if (Cell cell = cells.pop_back_val(); !live_.contains(cell))
      return cell;
  return std::nullopt;
}

void Cells::claim(Cell cell, int64_t bytes) {
  live_[cell] = {.bytes = bytes};
  perhapsIdle_.push_back(cell);
}

Cell Cells::newSlot(int64_t keptBytes) {
  std::optional<Cell> slot = reuse(true, keptBytes);
  claim(slot ? *slot : image_->slotCount++, keptBytes);
  return perhapsIdle_.back();
}

Cell Cells::newScratch(int64_t bytes) {
  bytes = llvm::alignTo(std::max<int64_t>(bytes, 1), runtime::kAlignment);
  std::optional<Cell> block = reuse(false, bytes);
  claim(block ? *block : -1 - std::exchange(image_->scratchBytes, image_->scratchBytes + bytes), bytes);
  return perhapsIdle_.back();
}

void Cells::hold(const Array& array) {
  for (Cell cell : array.cells)
    ++live_.at(cell).holders;
}

void Cells::drop(const Array& array) {
  for (Cell cell : array.cells)
    if (--live_.at(cell).holders == 0)
      perhapsIdle_.push_back(cell);
}

llvm::SmallVector<Cell> Cells::sweep() {
  llvm::SmallVector<Cell> emptied;
  for (Cell cell : std::exchange(perhapsIdle_, {})) {
    auto found = live_.find(cell);
    if (found == live_.end() || found->second.holders > 0)
      continue;
    free_[{isSlot(cell), found->second.bytes}].push_back(cell);
    if (isSlot(cell) && found->second.bytes == kEmptied)
      emptied.push_back(cell);
    live_.erase(found);
  }
  return emptied;
}

} // namespace tensorspool::native
