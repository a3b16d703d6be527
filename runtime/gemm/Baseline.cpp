#include "Tiles.h"

namespace tensorspool::runtime::products {

#if defined(__aarch64__)
constinit const InstructionSet kBaseline = makeInstructionSet<16, 32>();
#else
constinit const InstructionSet kBaseline = makeInstructionSet<16, 16>();
#endif

} // namespace tensorspool::runtime::products
