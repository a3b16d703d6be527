// Formulas for complex numbers. `m` is the arithmetic of their parts.
#pragma once

#include "Arithmetic.h"

namespace tensorspool::native {

Ir sumOfSquares(const Arithmetic& m, Ir a, Ir b);

Ir complexProduct(const Arithmetic& m, Ir x, Ir y);
Ir complexQuotient(const Arithmetic& m, Ir x, Ir y);
Ir complexAbs(const Arithmetic& m, Ir x);
Ir complexAngle(const Arithmetic& m, Ir x);
Ir complexExp(const Arithmetic& m, Ir x);
Ir complexSqrt(const Arithmetic& m, Ir x);
Ir complexLog(const Arithmetic& m, Ir x);
Ir complexPower(const Arithmetic& m, Ir x, Ir y);
Ir complexSinh(const Arithmetic& m, Ir x);
Ir complexCosh(const Arithmetic& m, Ir x);
Ir complexTanh(const Arithmetic& m, Ir x);
Ir complexSin(const Arithmetic& m, Ir x);
Ir complexCos(const Arithmetic& m, Ir x);
Ir complexTan(const Arithmetic& m, Ir x);

} // namespace tensorspool::native
