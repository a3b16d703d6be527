// The messages that describe dtypes, shapes and tensors. These throw runtime::Error.
#pragma once

#include "tensorspool/Proto/Message.h"
#include "tensorspool/runtime/Tensor.h"

namespace tensorspool::proto {

/// Of a DataType. A reference type gives the type that it refers to. Throws for a type that we lack.
runtime::DType decodeDType(int64_t number);
/// Of a TensorShapeProto; may be partial.
runtime::Shape decodeShape(Message shape);
/// Of a TensorProto. Where one value fills the whole shape, the result is that value as a scalar.
runtime::Tensor decodeTensorOrSplat(Message tensor);
/// The same in its full shape.
runtime::Tensor decodeFullTensor(Message tensor);
/// Copies little-endian numbers that fill the shape exactly.
runtime::Tensor tensorFromBytes(runtime::DType dtype, const runtime::Shape& shape, std::string_view bytes);

} // namespace tensorspool::proto
