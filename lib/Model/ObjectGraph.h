// A SavedModel of TensorFlow 2 also records its Python objects, from which `tf.saved_model.load` builds it
// again. They say two things that the graph alone may not.
#pragma once

#include "tensorspool/Import/Resources.h"

namespace tensorspool {

/// The checkpoint's key for each variable that a signature captures. `checkpointGraph` is the checkpoint's
/// own record of the same objects.
std::map<ResourceName, std::string> capturedVariableKeys(proto::Message metaGraph,
                                                         proto::Message checkpointGraph);

/// The nodes of the graph that call a signature's function.
std::vector<std::string> callsOfSignature(proto::Message metaGraph, std::string_view signature);

} // namespace tensorspool
