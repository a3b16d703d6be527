// The classes of the ops in KernelOps.td, for passes that name their operands.
#pragma once

#include "tensorspool/Dialect/Spool/SpoolDialect.h"
#include "tensorspool/Dialect/TF/TFDialect.h"

#define GET_OP_CLASSES
#include "tensorspool/Dialect/Spool/KernelOps.h.inc"
