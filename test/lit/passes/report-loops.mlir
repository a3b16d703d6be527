// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics -spool-report-loops

!list = tensor<!tf_type.variant>
!int = tensor<i32>

func.func @main(%x: !int, %tape: !list) {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %nine = "tf.Const"() {value = dense<9> : !int} : () -> !int
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %slots = spool.list.reserve %any, %nine {element_dtype = i32} : (!int, !int) -> !list

  // Add is a version of AddV2.
  // expected-remark @+1 {{9 independent steps: counter by 1 below a limit, own slot}}
  %mapped:2 = scf.while (%i = %zero, %out = %slots) : (!int, !list) -> (!int, !list) {
    %0 = "tf.Less"(%i, %nine) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %out : !int, !list
  } do {
  ^bb0(%i: !int, %out: !list):
    %0 = "tf.Add"(%i, %one) : (!int, !int) -> !int
    %1 = spool.list.set %out, %i, %x : (!list, !int, !int) -> !list
    scf.yield %0, %1 : !int, !list
  }

  // The slot is another step's, and the second sum is seen on its way.
  // expected-remark @+1 {{counted steps: counter by 1 below a limit, state, reduction, state, pushed, invariant}}
  %scanned:6 = scf.while (%i = %zero, %out = %slots, %sum = %zero, %seen = %zero, %kept = %tape, %same = %x)
      : (!int, !list, !int, !int, !list, !int) -> (!int, !list, !int, !int, !list, !int) {
    %0 = "tf.Less"(%i, %x) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %out, %sum, %seen, %kept, %same : !int, !list, !int, !int, !list, !int
  } do {
  ^bb0(%i: !int, %out: !list, %sum: !int, %seen: !int, %kept: !list, %same: !int):
    %0 = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
    %1 = spool.list.set %out, %0, %x : (!list, !int, !int) -> !list
    %2 = "tf.AddV2"(%sum, %i) : (!int, !int) -> !int
    %3 = "tf.AddV2"(%seen, %i) : (!int, !int) -> !int
    %4 = spool.list.push %kept, %3 : (!list, !int) -> !list
    scf.yield %0, %1, %2, %3, %4, %same : !int, !list, !int, !int, !list, !int
  }
  return
}

// -----

!int = tensor<i32>

func.func @main(%n: !int, %more: tensor<i1>) {
  %two = "tf.Const"() {value = dense<2> : !int} : () -> !int
  // expected-remark @+1 {{uncounted steps: counter by -2 above a limit}}
  %end = scf.while (%i = %n) : (!int) -> !int {
    %0 = "tf.Greater"(%i, %two) : (!int, !int) -> tensor<i1>
    %1 = "tf.LogicalAnd"(%0, %more) : (tensor<i1>, tensor<i1>) -> tensor<i1>
    %2 = spool.truth %1 : tensor<i1>
    scf.condition(%2) %i : !int
  } do {
  ^bb0(%i: !int):
    %0 = "tf.Sub"(%i, %two) : (!int, !int) -> !int
    scf.yield %0 : !int
  }
  return
}
