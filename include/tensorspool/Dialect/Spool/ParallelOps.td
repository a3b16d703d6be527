// A region whose tiles can run at the same time, and the memory that they work on. Vector lanes, threads and
// the GPU all start from this form. docs/batches.md shows one.
//
// Unlike any other tensor, a buffer changes: these ops run in the order in which they stand, and no pass runs
// after the one that makes them.
include "SpoolDialect.td"

def Spool_Integer : 0DTensorOf<[I32, I64]>;
def Spool_Flag : 0DTensorOf<[I1]>;
// The slots [low, high) of a buffer, which hold items or zeros. All others are uninitialised.
def Spool_Interval : StaticShapeTensorOf<[I32]>;

def Spool_ParallelOp : Op<Spool_Dialect, "parallel", [SingleBlock]> {
  let summary = "Runs its body once for each tile, in any order";
  let description = [{
    The body gets the number of a tile, and the `outputs`, of which each tile fills its own part. It reads other
    values from above and has no effects. The results are whether all tiles succeeded, and the filled outputs.

    With `lanes`, the body is scalar code that calls nothing, and that many tiles run side by side in vectors.
    With fewer than `least` tiles, none runs and the op does not succeed. `cycles` is a guess at a tile's time,
    or 0.

    With `raises`, a failure is the error of the first tile that fails, and the op needs no unsplit code beside
    it. Only then can an output be an empty list in place of a buffer. The body appends rows to those and yields
    them, and the op gives them with the rows in the order of the tiles.
  }];
  let arguments = (ins Spool_Integer:$tiles, Variadic<AnyRankedTensor>:$outputs,
                       DefaultValuedAttr<I64Attr, "0">:$lanes, DefaultValuedAttr<I64Attr, "0">:$least,
                       I64Attr:$cycles, UnitAttr:$raises);
  let results = (outs Spool_Flag:$succeeded, Variadic<AnyTensor>:$filled);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    operands attr-dict `:` functional-type(operands, results) $region
  }];
  let hasVerifier = 1;
}

def Spool_YieldOp : Op<Spool_Dialect, "yield", [Terminator, HasParent<"ParallelOp">]> {
  let summary = "Ends a tile, with the lists that it has appended to";
  let arguments = (ins Variadic<AnyTensor>:$lists);
  let assemblyFormat = "attr-dict ($lists^ `:` type($lists))?";
}

class Spool_TileOp<string mnemonic, dag inputs, dag outputs> : Op<Spool_Dialect, mnemonic> {
  let arguments = inputs;
  let results = outputs;
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Spool_BufferOp : Spool_TileOp<"buffer", (ins Variadic<Spool_Integer>:$sizes), (outs AnyRankedTensor:$buffer)> {
  let summary = "Uninitialised memory, with a size for each unknown dimension";
  let description = [{ In a region it belongs to one tile. Its sizes then come from above. }];
  let hasVerifier = 1;
}

def Spool_CutOp : Spool_TileOp<"cut",
    (ins AnyRankedTensor:$whole, Spool_Integer:$first, Spool_Integer:$count, I64Attr:$axis),
    (outs AnyRankedTensor:$part)> {
  let summary = "A view of `count` rows of a tensor or a buffer, from `first` on";
  let description = [{ Costs nothing and checks nothing: the rows must exist. }];
  let hasVerifier = 1;
}

def Spool_StoreOp : Spool_TileOp<"store",
    (ins AnyRankedTensor:$buffer, AnyRankedTensor:$item, Optional<Spool_Integer>:$index), (outs)> {
  let summary = "Writes `buffer[index]`, or without an index the whole buffer";
  let description = [{ Fails on an index out of range, and on an item of another shape. }];
  let hasVerifier = 1;
}

def Spool_LoadOp : Spool_TileOp<"load",
    (ins AnyRankedTensor:$buffer, Spool_Integer:$index, Optional<Spool_Interval>:$interval),
    (outs AnyRankedTensor:$item)> {
  let summary = "`buffer[index]` as it is now, or zeros if that lies outside the interval";
  let description = [{ Fails on an index out of range. }];
  let hasVerifier = 1;
}

def Spool_ClaimOp : Spool_TileOp<"claim",
    (ins AnyRankedTensor:$buffer, Spool_Interval:$interval, Optional<Spool_Integer>:$index,
         UnitAttr:$adjacent),
    (outs Spool_Interval:$wider)> {
  let summary = "Widens the interval over a slot that was just stored, or without an index over all";
  let description = [{
    Any other slots that this takes in become zeros. So an array that is filled from one end is never cleared.
    With `adjacent`, it is known that there are no such slots.
  }];
}

def Spool_RoomOp : Spool_TileOp<"room", (ins), (outs Spool_Integer:$slots)> {
  let summary = "The slots of each buffer whose length nothing bounds. Only for a GPU";
  let description = [{ Only a region and the sizes of its outputs may use it. }];
}

def Spool_NeedRoomOp : Spool_TileOp<"need_room", (ins Spool_Integer:$slots), (outs)> {
  let summary = "If `spool.room` is less than that, all tiles start again with more";
}

def Spool_RequireOp : Spool_TileOp<"require", (ins Spool_Flag:$condition), (outs)> {
  let summary = "Makes the region fail unless the condition holds";
}
