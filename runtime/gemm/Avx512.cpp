#if defined(__x86_64__)
#include "Tiles.h"

namespace tensorspool::runtime::products {

constinit const InstructionSet kAvx512 = makeInstructionSet<64, 32>();

} // namespace tensorspool::runtime::products
#endif
