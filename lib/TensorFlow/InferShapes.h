// TensorFlow's own shape functions, for ops that the fact analysis lacks. They need no GIL.
#pragma once

#include "tensorspool/runtime/Shape.h"

#include <string>
#include <vector>

namespace tensorspool::interop {

/// An xla::ShapeOracle, for a function of one op and its constants. Empty if the op rejects the shapes.
std::vector<runtime::Shape> inferShapes(const std::string& graphDef,
                                        const std::vector<runtime::Shape>& arguments);

} // namespace tensorspool::interop
