#pragma once

#include "tensorspool/Analysis/Rows.h"

namespace tensorspool {

/// Admits an `Any` or an `All` over the rows, if it only ends a loop that finished rows can leave early, or
/// only feeds an assertion. Otherwise throws an Obstacle.
void admitTestOfRows(mlir::Operation* test, Rows& rows);

/// Throws an Obstacle if a loop might end only by one row's error. The tiles of other rows would run for
/// ever.
void requireEnds(const Rows& rows);

} // namespace tensorspool
