// The part of CUDA's runtime that TVM uses, on the stand-in for the driver.
#include <stddef.h>

typedef size_t word;
int cuMemAllocAsync(), cuMemFreeAsync(), cuMemcpyDtoDAsync_v2(), cuStreamCreate(), cuStreamSynchronize();

int cudaGetDevice(int *device) { return *device = 0; }
int cudaGetDeviceCount(int *count) { return *count = 1, 0; }
int cudaMalloc(char **memory, size_t bytes) { return cuMemAllocAsync(memory, bytes); }
int cudaFree(char *memory) { return memory ? cuMemFreeAsync(memory, (word)0) : 0; }
int cudaStreamCreateWithFlags(word *stream) { return cuStreamCreate(stream); }
int cudaStreamCreate(word *stream) { return cuStreamCreate(stream); }
int cudaStreamSynchronize(word stream) { return cuStreamSynchronize(stream); }

int cudaMemcpyAsync(char *to, char *from, size_t bytes, int kind, word stream) {
	enum { device_to_device = 3 };
	cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
	return kind == device_to_device ? 0 : cuStreamSynchronize(stream);
}
