// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics -spool-lift | FileCheck %s

// CHECK-LABEL: func @main
// CHECK: scf.while
// CHECK:   %[[LESS:.*]] = "tf.Less"
// CHECK:   spool.truth %[[LESS]]
// CHECK: } do {
// CHECK-NOT: Identity
// CHECK:   "tf.AddV2"
// CHECK-NOT: func.func
func.func @main(%i: tensor<i32>, %n: tensor<i32>) -> tensor<i32> {
  %0:2 = "tf.While"(%i, %n) {cond = @cond, body = @body} : (tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
  return %0#0 : tensor<i32>
}
func.func private @cond(%i: tensor<i32>, %n: tensor<i32>) -> tensor<i1> {
  %0 = "tf.Less"(%i, %n) : (tensor<i32>, tensor<i32>) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @body(%i: tensor<i32>, %n: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
  %0 = "tf.Identity"(%i) : (tensor<i32>) -> tensor<i32>
  %1 = "tf.PartitionedCall"(%0) {f = @twice} : (tensor<i32>) -> tensor<i32>
  return %1, %n : tensor<i32>, tensor<i32>
}
func.func private @twice(%x: tensor<*xi32>) -> tensor<*xi32> {
  %0 = "tf.AddV2"(%x, %x) : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>
  return %0 : tensor<*xi32>
}

// -----

// The last branch of a Case also takes every index that is out of range.
// CHECK-LABEL: func @main
// CHECK: scf.index_switch
// CHECK: case 0
// CHECK:   "tf.Neg"
// CHECK: default
// CHECK:   "tf.Abs"
func.func @main(%index: tensor<i32>, %x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.Case"(%index, %x) {branches = [@neg, @abs]} : (tensor<i32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @neg(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @abs(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.Abs"(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

// expected-error @below {{The function 'again' calls itself}}
module {
  func.func @main(%x: tensor<f32>) -> tensor<f32> {
    %0 = "tf.PartitionedCall"(%x) {f = @again} : (tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
  func.func private @again(%x: tensor<f32>) -> tensor<f32> {
    %0 = "tf.PartitionedCall"(%x) {f = @again} : (tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
}
