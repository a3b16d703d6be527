// Formulas for complex numbers. `m` is the arithmetic of their parts.
#pragma once

#include "Arithmetic.h"

namespace tensorspool::native {

Ir complexProduct(const Arithmetic& m, Ir x, Ir y);
Ir complexQuotient(const Arithmetic& m, Ir x, Ir y);
Ir complexAbs(const Arithmetic& m, Ir x);
Ir complexAngle(const Arithmetic& m, Ir x);
Ir complexExp(const Arithmetic& m, Ir x);

} // namespace tensorspool::native
