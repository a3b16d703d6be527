// RUN: tensorspool-opt %s -spool-remove-dead-code | FileCheck %s

!int = tensor<i32>

// Of what a checked op depends on, only what can fail stays, and takes over the mark.
// CHECK: %[[SUM:.*]] = "tf.AddV2"(%arg0, %arg1) :
// CHECK-NEXT: "tf.FloorDiv"(%arg0, %[[SUM]]) {_checked}
// CHECK-NEXT: return
func.func @main(%a: !int, %b: !int) -> !int {
  %sum = "tf.AddV2"(%a, %b) : (!int, !int) -> !int
  %quotient = "tf.FloorDiv"(%a, %sum) : (!int, !int) -> !int
  %awaited = "tf.Neg"(%quotient) {_checked} : (!int) -> !int
  %unused = "tf.FloorMod"(%a, %b) : (!int, !int) -> !int
  return %a : !int
}
