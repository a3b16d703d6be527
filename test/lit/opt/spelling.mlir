// The spelling of 2021 is read, and today's is written. What the passes do not know stays as it is.
// RUN: tensorspool-opt %s -tf-tensor-array-ops-decomposition | FileCheck %s

// CHECK: func.func @main(%arg0: tensor<!tf_type.variant<tensor<f32>>>, %arg1: tensor<!tf_type.qint8>)
// CHECK-NEXT: "tf.Const"() <{value = dense<1> : tensor<i32>}>
// CHECK-NEXT: "tf.Novel"(%arg1) <{own = 1 : i64}> {note = "func @x !tf.string", shape = #tf_type.shape<2x?>, then = #tf_type.func<@main, {}>}
// CHECK-NEXT: "elsewhere.op"
// CHECK-NEXT: return
func @main(%list: tensor<!tf.variant<tensor<f32>>>, %quantized: tensor<!tf.qint8>) {
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  "tf.Novel"(%quantized) <{own = 1}> {note = "func @x !tf.string", shape = #tf.shape<2x?>, then = #tf.func<@main, {}>} : (tensor<!tf.qint8>) -> ()
  "elsewhere.op"() : () -> ()
  return
}
