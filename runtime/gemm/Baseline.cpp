#include "Tiles.h"

namespace tensorspool::runtime::products {

constinit const InstructionSet kBaseline = makeInstructionSet<16, 16>();

} // namespace tensorspool::runtime::products
