#pragma once

#include "common/Copy.h"

namespace tensorspool::runtime {

/// How a scatter or an assignment combines a new value with the old one.
enum class Update { Assign, Add, Subtract, Multiply, Divide, Min, Max };

/// Updates rows of one length in place.
class RowUpdate {
public:
  /// Throws where the type has no such arithmetic.
  RowUpdate(Update update, DType dtype, int64_t length);

  void operator()(void* to, int64_t toRow, const void* from, int64_t fromRow) const {
    scatter(to, {&toRow, 1}, from, fromRow);
  }
  /// Updates the named rows with consecutive ones, in order.
  void scatter(void* to, std::span<const int64_t> rows, const void* from, int64_t fromRow) const {
    if (loop_)
      return loop_(to, rows, static_cast<const std::byte*>(from) + fromRow * copy_.bytes(), length_);
    for (int64_t row : rows)
      copy_(to, row, from, fromRow++);
  }

  using Loop = void (*)(void* to, std::span<const int64_t> rows, const void* from, int64_t length);

private:
  RowCopy copy_;
  int64_t length_;
  Loop loop_ = nullptr;
};

} // namespace tensorspool::runtime
