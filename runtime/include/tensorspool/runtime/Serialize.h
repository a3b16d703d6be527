#pragma once

#include "tensorspool/runtime/Program.h"

namespace tensorspool::runtime {

/// The bytes hold a version, and mean nothing to a runtime of another.
std::string serialize(const ProgramImage& image);
/// Throws DataLoss for bytes that serialize() did not write.
ProgramImage deserialize(std::string_view bytes);

} // namespace tensorspool::runtime
