// A list that is unstacked from a tensor and then only read, as the inputs of tf.scan and tf.map_fn are, is
// never made. Its Array is that of the tensor, and a read is a view of one row.
#pragma once

#include "Emitter.h"

namespace tensorspool::native {

/// The inline form of TensorListFromTensor.
bool keepUnstacked(Emitter& emitter);
/// Emits an op whose first operand is such a list. Returns false for any other list.
bool useUnstacked(Emitter& emitter);

} // namespace tensorspool::native
