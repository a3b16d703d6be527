// The sorted table of LevelDB, which is the format of a checkpoint's index.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tensorspool {

/// `stored` is a CRC-32C, in the masked form of tables and checkpoints.
bool hasChecksum(std::string_view bytes, uint32_t stored);

/// The values refer to `file`. Throws DataLoss.
std::map<std::string, std::string_view> readTable(std::string_view file);

/// Whether the file ends as a table does.
bool isTable(std::string_view file);

} // namespace tensorspool
