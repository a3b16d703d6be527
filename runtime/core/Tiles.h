#pragma once

#include "tensorspool/runtime/Abi.h"

namespace tensorspool::runtime {

/// See tensorspool_run_tiles.
bool runTiles(Frame& frame, Part part, void* record, const Tiles& tiles);

} // namespace tensorspool::runtime
