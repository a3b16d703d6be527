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
    if (loop_)
      loop_(static_cast<std::byte*>(to) + toRow * copy_.bytes(),
            static_cast<const std::byte*>(from) + fromRow * copy_.bytes(), length_);
    else
      copy_(to, toRow, from, fromRow);
  }

  using Loop = void (*)(void* to, const void* from, int64_t count);

private:
  RowCopy copy_;
  int64_t length_;
  Loop loop_ = nullptr;
};

} // namespace tensorspool::runtime
