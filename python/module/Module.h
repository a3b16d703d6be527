// The extension module `tensorspool._core`. Each source file adds its own names to it.
#pragma once

#include <nanobind/nanobind.h>
#include <string_view>

namespace tensorspool::interop {}

namespace tensorspool::python {

namespace nb = nanobind;
using namespace interop;

/// A constant of this type, at namespace scope, has its function called when the module is imported.
///
/// A runtime::Error that leaves a binding becomes `_core.Error(code, message, origins)`, where an origin is
/// `(op, node, function)`. Its subclasses become `_core.UnsupportedOps` and `_core.XlaRefusal`.
struct Bindings {
  explicit Bindings(void (*define)(nb::module_&));
};

/// An assertion's message, or a name in a damaged model, may hold any bytes.
nb::object textOf(std::string_view bytes);

} // namespace tensorspool::python
