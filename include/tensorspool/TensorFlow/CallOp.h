// The op by which a graph calls compiled code. `_call_op.py` writes it too.
#pragma once

namespace tensorspool {

inline constexpr char kStatefulCallOp[] = "StatefulTensorspoolCall";
/// Of its attributes. Another process may have made the op.
inline constexpr char kCallFormat[] = "tensorspool call 1";
/// An attribute of the ops that `enable()` makes, which never leave this process.
inline constexpr char kMadeHere[] = "_made_here";

} // namespace tensorspool
