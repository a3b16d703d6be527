// RUN: tensorspool-opt %s -split-input-file -spool-report-rows -verify-diagnostics -o /dev/null
// RUN: tensorspool-opt %s -split-input-file -spool-parallelize | FileCheck %s

!int = tensor<i32>
!state = tensor<1024x3xf32>
!list = tensor<!spool.list<!state>>

// A tile of one row writes straight into the stacked output, and has its own term of the sum.
// CHECK-LABEL: func.func @main
// CHECK: %[[PATH:.*]] = spool.buffer {{.*}} tensor<100x1024x3xf32>
// CHECK: %[[TERMS:.*]] = spool.buffer {{.*}} tensor<1024xf32>
// CHECK: %[[OK:.*]], %[[FILLED:.*]]:2 = spool.parallel %{{.*}}, %[[PATH]], %[[TERMS]] {{.*}}lanes =
// CHECK:   spool.cut %arg0{{.*}} -> tensor<1x3xf32>
// CHECK:   %[[OWN:.*]] = spool.cut {{.*}}axis = 1{{.*}} -> tensor<100x1x3xf32>
// CHECK:   scf.while
// CHECK:     "tf.Softmax"{{.*}} -> tensor<1x3xf32>
// CHECK:     spool.store %[[OWN]]
// CHECK-NEXT: spool.claim %[[OWN]]{{.*}}adjacent
// CHECK:   spool.yield
// CHECK: spool.truth %[[OK]]
// CHECK: scf.if
// CHECK:   "tf.Sum"(%[[FILLED]]#1
// CHECK: else
// CHECK:   "tf.Softmax"{{.*}} -> tensor<1024x3xf32>
// CHECK: spool.rare_else
func.func @main(%x: !state) -> (tensor<100x1024x3xf32>, tensor<f32>) {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %steps = "tf.Const"() {value = dense<100> : !int} : () -> !int
  %both = "tf.Const"() {value = dense<[0, 1]> : tensor<2xi32>} : () -> tensor<2xi32>
  %none = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %slots = spool.list.reserve %any, %steps {element_dtype = f32} : (!int, !int) -> !list
  // expected-remark @+1 {{1024 rows: shared, axis 0, axis 0, partial}}
  %last:4 = scf.while (%i = %zero, %s = %x, %path = %slots, %sum = %none)
      : (!int, !state, !list, tensor<f32>) -> (!int, !state, !list, tensor<f32>) {
    %0 = "tf.Less"(%i, %steps) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %s, %path, %sum : !int, !state, !list, tensor<f32>
  } do {
  ^bb0(%i: !int, %s: !state, %path: !list, %sum: tensor<f32>):
    %0 = "tf.AddV2"(%i, %one) {T = i32} : (!int, !int) -> !int
    %1 = "tf.Softmax"(%s) {T = f32} : (!state) -> !state
    %2 = spool.list.set %path, %i, %1 : (!list, !int, !state) -> !list
    %3 = "tf.Sum"(%1, %both) {T = f32} : (!state, tensor<2xi32>) -> tensor<f32>
    %4 = "tf.AddV2"(%sum, %3) {T = f32} : (tensor<f32>, tensor<f32>) -> tensor<f32>
    scf.yield %0, %1, %2, %4 : !int, !state, !list, tensor<f32>
  }
  %rows = spool.list.stack %last#2, %any {element_dtype = f32} : (!list, !int) -> tensor<100x1024x3xf32>
  return %rows, %last#3 : tensor<100x1024x3xf32>, tensor<f32>
}

// -----

!state = tensor<?x8xf32>

// Both axes are independent, and a tile may stop when its own rows have.
// CHECK-LABEL: func.func @main
// CHECK: spool.parallel
// CHECK:   scf.while
// CHECK:     "tf.Any"{{.*}}tensor<{{.}}x8xi1>
func.func @main(%x: !state, %end: tensor<f32>) -> !state {
  %both = "tf.Const"() {value = dense<[0, 1]> : tensor<2xi32>} : () -> tensor<2xi32>
  // expected-remark @+2 {{? rows: axis 0; own exit}}
  // expected-remark @+1 {{8 rows: axis 1; own exit}}
  %last = scf.while (%t = %x) : (!state) -> !state {
    %0 = "tf.Less"(%t, %end) {T = f32} : (!state, tensor<f32>) -> tensor<?x8xi1>
    %1 = "tf.Any"(%0, %both) : (tensor<?x8xi1>, tensor<2xi32>) -> tensor<i1>
    %2 = spool.truth %1 : tensor<i1>
    scf.condition(%2) %t : !state
  } do {
  ^bb0(%t: !state):
    %0 = "tf.Less"(%t, %end) {T = f32} : (!state, tensor<f32>) -> tensor<?x8xi1>
    %1 = "tf.Exp"(%t) {T = f32} : (!state) -> !state
    %2 = "tf.SelectV2"(%0, %1, %t) {T = f32} : (tensor<?x8xi1>, !state, !state) -> !state
    scf.yield %2 : !state
  }
  return %last : !state
}

// -----

!state = tensor<4096xf32>

// CHECK-LABEL: func.func @main
// CHECK-NOT: spool.parallel
func.func @main(%x: !state, %goes: tensor<i1>) -> (!state, !state) {
  %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %flag = spool.truth %goes : tensor<i1>
  %scanned = scf.while (%s = %x) : (!state) -> !state {
    scf.condition(%flag) %s : !state
  } do {
  ^bb0(%s: !state):
    // expected-remark @+1 {{mixes the rows}}
    %0 = "tf.Cumsum"(%s, %zero) {T = f32} : (!state, tensor<i32>) -> !state
    scf.yield %0 : !state
  }
  %centred = scf.while (%s = %x) : (!state) -> !state {
    scf.condition(%flag) %s : !state
  } do {
  ^bb0(%s: !state):
    // expected-remark @+1 {{sums over the rows, and the loop reads that sum}}
    %0 = "tf.Mean"(%s, %zero) {T = f32} : (!state, tensor<i32>) -> tensor<f32>
    %1 = "tf.Sub"(%s, %0) {T = f32} : (!state, tensor<f32>) -> !state
    scf.yield %1 : !state
  }
  return %scanned, %centred : !state, !state
}
