#pragma once

#include "Code.h"

namespace tensorspool::native {

/// Copies memory whose neighbours lie along another axis than those of `to`, a square of vectors at a time.
/// Returns false, having done nothing, for any other arrays.
bool copyTransposed(Code& code, const Array& from, const Array& to);

} // namespace tensorspool::native
