// Times calls of a vector add from C: call_tvm LIBRARY LENGTH SECONDS ROUNDS.
// It prints the sum of the result, then the seconds for one call in each round.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tvm/ffi/c_api.h>

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

static void check(int status) {
  if (status != 0) {
    fputs("a call of TVM failed\n", stderr);
    exit(1);
  }
}

static TVMFFIAny call_global(const char* name, TVMFFIAny* args, int count) {
  TVMFFIObjectHandle function;
  TVMFFIAny result = {0};
  check(TVMFFIFunctionGetGlobal(&(TVMFFIByteArray){name, strlen(name)}, &function));
  check(TVMFFIFunctionCall(function, args, count, &result));
  return result;
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  int64_t n = atoll(argv[2]);
  double length = atof(argv[3]);
  TVMFFIAny path = {.type_index = kTVMFFIRawStr, .v_c_str = argv[1]};
  TVMFFIAny query[] = {call_global("ffi.ModuleLoadFromFile", &path, 1),
                       {.type_index = kTVMFFIRawStr, .v_c_str = "add"},
                       {.type_index = kTVMFFIBool}};
  TVMFFIObjectHandle add = call_global("ffi.ModuleGetFunction", query, 3).v_obj;

  DLTensor tensors[3];
  TVMFFIAny args[3];
  for (int i = 0; i < 3; i++) {
    float* data = aligned_alloc(64, (4 * n + 63) / 64 * 64);
    for (int64_t j = 0; j < n; j++) data[j] = j % 7;
    tensors[i] = (DLTensor){.data = data, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = &n};
    args[i] = (TVMFFIAny){.type_index = kTVMFFIDLTensorPtr, .v_ptr = &tensors[i]};
  }
  int rounds = atoi(argv[4]);
  double seconds[rounds + 1], sum = 0;
  for (int round = 0; round <= rounds; round++) {
    double start = now();
    long calls = 0;
    do {
      for (int i = 0; i < 100; i++, calls++) check(TVMFFIFunctionCall(add, args, 3, &(TVMFFIAny){0}));
    } while (now() - start < length);
    seconds[round] = (now() - start) / calls;
  }
  for (int64_t j = 0; j < n; j++) sum += ((float*)tensors[2].data)[j];
  printf("%g", sum);
  for (int round = 1; round <= rounds; round++) printf(" %g", seconds[round]);
}
