#if defined(__x86_64__)
#include "Tiles.h"

namespace tensorspool::runtime::products {

constinit const InstructionSet kAvx2 = makeInstructionSet<32, 16>();

} // namespace tensorspool::runtime::products
#endif
