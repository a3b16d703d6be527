/* Runs a compiled model that takes a vector of strings, and prints the strings of its first output.
 *
 *   tensorspool compile saved_model/ -o out --name model
 *   cc label_text.c -Iout -Lout -lmodel -Wl,-rpath,out -o label_text
 *   ./label_text "The first text" "The second"
 */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  int64_t count = argc - 1;
  tensorspool_string* texts = calloc(argc, sizeof *texts);
  for (int i = 0; texts && i < count; ++i)
    texts[i] = (tensorspool_string){argv[i + 1], (int64_t)strlen(argv[i + 1])};
  tensorspool_tensor input = {TENSORSPOOL_STRING, 1, &count, texts}, outputs[MODEL_OUTPUT_COUNT];

  model_model* model;
  int status = model_create(TENSORSPOOL_INTERFACE_VERSION, &model);
  if (status == TENSORSPOOL_OK)
    status = model_run(model, &input, outputs);
  if (status != TENSORSPOOL_OK) {
    fprintf(stderr, "%s\n", model_message());
  } else if (outputs[0].dtype == TENSORSPOOL_STRING && outputs[0].rank == 1) {
    const tensorspool_string* labels = outputs[0].data;
    for (int64_t i = 0; i < outputs[0].shape[0]; ++i) {
      fwrite(labels[i].data, 1, labels[i].size, stdout);
      putchar('\n');
    }
  }
  model_destroy(model);
  free(texts);
  return status;
}
