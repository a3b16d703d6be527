#pragma once

namespace tensorspool::interop {

/// Gives TensorFlow the ops `TensorspoolCall` and `StatefulTensorspoolCall`, which run a compiled function
/// inside a graph. Their attributes hold its source, so that any process that has these ops can run them.
void registerGraphOps();

} // namespace tensorspool::interop
