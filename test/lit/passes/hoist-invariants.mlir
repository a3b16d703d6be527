// RUN: tensorspool-opt %s -spool-remove-dead-code | FileCheck %s --check-prefix=DEAD
// RUN: tensorspool-opt %s -spool-simplify -spool-remove-dead-code -spool-hoist-invariants | FileCheck %s --check-prefix=HOIST

!list = tensor<!tf_type.variant>
!int = tensor<i32>

// A list that nobody reads goes, with its cycle through the loop. An effect stays.
// DEAD-NOT: spool.list
// DEAD: scf.while (%{{[^,]*}}, %{{[^,]*}}) :
// DEAD-NOT: spool.list
// DEAD: "tf.Assert"

// A variable that is only passed on is invariant. A division could fail, so it stays where it is.
// HOIST: "tf.Mul"(%arg1, %arg1)
// HOIST: scf.while (%{{[^,]*}}) :
// HOIST-NOT: "tf.Mul"
// HOIST: "tf.FloorDiv"
func.func @main(%start: !int, %n: !int) -> !int {
  %tape = spool.list.empty %n, %n {element_dtype = i32} : (!int, !int) -> !list
  %end:3 = scf.while (%i = %start, %limit = %n, %list = %tape) : (!int, !int, !list) -> (!int, !int, !list) {
    %0 = "tf.Less"(%i, %limit) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %limit, %list : !int, !int, !list
  } do {
  ^bb0(%i: !int, %limit: !int, %list: !list):
    %0 = "tf.Mul"(%limit, %limit) : (!int, !int) -> !int
    %same = "tf.Mul"(%limit, %limit) : (!int, !int) -> !int
    %1 = "tf.FloorDiv"(%0, %same) : (!int, !int) -> !int
    %2 = "tf.AddV2"(%i, %1) : (!int, !int) -> !int
    %3 = spool.list.push %list, %2 : (!list, !int) -> !list
    %4 = "tf.Less"(%i, %2) : (!int, !int) -> tensor<i1>
    "tf.Assert"(%4, %i) {_stateful} : (tensor<i1>, !int) -> ()
    scf.yield %2, %limit, %3 : !int, !int, !list
  }
  return %end#0 : !int
}
