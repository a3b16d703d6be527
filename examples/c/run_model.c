/* Runs a compiled model that takes one float32 tensor, and prints its first output.
 *
 *   tensorspool compile saved_model/ -o out --name model
 *   cc run_model.c -Iout -Lout -lmodel -Wl,-rpath,out -o run_model
 *   ./run_model 1 512 < numbers.txt
 *
 * The arguments are the input's shape. Each time that enough numbers have been read, the model runs.
 */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_RANK = 8 };

static int read_numbers(float* numbers, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    if (scanf("%f", &numbers[i]) != 1)
      return 0;
  return count > 0;
}

static int64_t size_of(tensorspool_tensor tensor) {
  int64_t size = 1;
  for (int axis = 0; axis < tensor.rank; ++axis)
    size *= tensor.shape[axis];
  return size;
}

int main(int argc, char** argv) {
  int64_t shape[MAX_RANK];
  tensorspool_tensor input = {TENSORSPOOL_FLOAT32, 0, shape, NULL}, outputs[MODEL_OUTPUT_COUNT];
  for (; input.rank < argc - 1 && input.rank < MAX_RANK; ++input.rank)
    shape[input.rank] = atoll(argv[input.rank + 1]);
  float* numbers = calloc(size_of(input), sizeof(float));
  input.data = numbers;

  model_model* model;
  int status = model_create(TENSORSPOOL_INTERFACE_VERSION, &model);
  while (status == TENSORSPOOL_OK && numbers && read_numbers(numbers, size_of(input))) {
    status = model_run(model, &input, outputs);
    for (int64_t i = 0; status == TENSORSPOOL_OK && i < size_of(outputs[0]); ++i)
      printf("%.9g\n", ((const float*)outputs[0].data)[i]);
  }
  if (status != TENSORSPOOL_OK)
    fprintf(stderr, "%s\n", model_message());
  model_destroy(model);
  free(numbers);
  return status;
}
