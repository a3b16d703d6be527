// The op by which a graph calls compiled code. `_call_op.py` writes it too.
#pragma once

namespace tensorspool {

inline constexpr char kStatefulCallOp[] = "StatefulTensorspoolCall";
/// Of its attributes. Another process may have made the op.
inline constexpr char kCallFormat[] = "tensorspool call 1";

} // namespace tensorspool
