/* What all the libraries that `tensorspool compile` writes have in common. */
#ifndef TENSORSPOOL_TYPES_H
#define TENSORSPOOL_TYPES_H

#include <stdint.h>

/* Changes whenever a program built with an older header would go wrong. */
#define TENSORSPOOL_INTERFACE_VERSION 1

/* The numbers are TensorFlow's. A status that is not listed here is a failure too. */
enum {
  TENSORSPOOL_OK = 0,
  TENSORSPOOL_INVALID_ARGUMENT = 3,
  TENSORSPOOL_RESOURCE_EXHAUSTED = 8,
  TENSORSPOOL_FAILED_PRECONDITION = 9,
  TENSORSPOOL_OUT_OF_RANGE = 11,
  TENSORSPOOL_UNIMPLEMENTED = 12,
  TENSORSPOOL_INTERNAL = 13
};

enum {
  TENSORSPOOL_FLOAT32 = 1,
  TENSORSPOOL_FLOAT64 = 2,
  TENSORSPOOL_INT32 = 3,
  TENSORSPOOL_UINT8 = 4,
  TENSORSPOOL_INT16 = 5,
  TENSORSPOOL_INT8 = 6,
  TENSORSPOOL_COMPLEX64 = 8,
  TENSORSPOOL_INT64 = 9,
  TENSORSPOOL_BOOL = 10, /* One byte each. */
  TENSORSPOOL_BFLOAT16 = 14,
  TENSORSPOOL_UINT16 = 17,
  TENSORSPOOL_COMPLEX128 = 18,
  TENSORSPOOL_FLOAT16 = 19,
  TENSORSPOOL_UINT32 = 22,
  TENSORSPOOL_UINT64 = 23
};

typedef struct {
  int32_t dtype;
  int32_t rank;
  const int64_t* shape; /* `rank` sizes. */
  const void* data;     /* Row-major, with no gaps. */
} tensorspool_tensor;

#endif

/* With a guard of its own, as the header of an older library may have come first. */
#ifndef TENSORSPOOL_STRING_H
#define TENSORSPOOL_STRING_H

enum { TENSORSPOOL_STRING = 7 };

/* An element of a tensor of strings: any bytes. In an output, a zero byte follows them. */
typedef struct {
  const char* data;
  int64_t size;
} tensorspool_string;

#endif
