// The sorted table of LevelDB, which is the format of a checkpoint's index.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tensorspool {

/// The CRC-32C of the bytes, in the masked form that tables and checkpoints store.
uint32_t maskedChecksum(std::string_view bytes);

/// The values refer to `file`. Throws DataLoss.
std::map<std::string, std::string_view> readTable(std::string_view file);

} // namespace tensorspool
