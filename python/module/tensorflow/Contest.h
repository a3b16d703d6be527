#pragma once

namespace tensorspool::python {

/// Gives TensorFlow the two ops that time a function which its own threads call, such as a dataset's:
///
///     is_compiled, ticket = TensorspoolTurn(args)
///     results = TensorspoolLap(ticket, compiled(args) if is_compiled else plain(args))
///
/// Both name a `_core.Contest`. Where that has ended, or belongs to another process, it is TensorFlow's turn.
/// They are stateless, so that the dataset can still be checkpointed, hashed and run in parallel.
void registerContestOps();

} // namespace tensorspool::python
