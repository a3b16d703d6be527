// Conversions between float and the narrow types that it stands in for, with the CPU's vectors.
#pragma once

#include "tensorspool/runtime/DType.h"

namespace tensorspool::runtime {

using ConversionLoop = void (*)(void* to, const void* from, int64_t count);

/// For 16-bit floats to and from float32, and for bytes to float32. Null for other pairs, and for a CPU that
/// has nothing better than convertElements() uses.
ConversionLoop vectorConversion(DType to, DType from);

} // namespace tensorspool::runtime
