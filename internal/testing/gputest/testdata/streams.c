// A stand-in for NVIDIA's driver and runtime, whose streams are real queues: work behind a closed gate does not run, and
// all other work runs at once. So a missing wait gives a wrong result. Device memory is the heap, and freeing spoils it.
//
// Of axle's kernels it knows the two that copy. A module is the path of a library whose kernels were compiled for the host.
// The test defines every function that is not here, to do nothing.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef uint64_t word;
enum { out_of_memory = 2, not_ready = 600, not_supported = 801, most_words = 256, most_streams = 256, memory_bytes = 1 << 30 };

typedef struct { unsigned grid[3], block[3], shared_bytes; word stream; } launch_config;
typedef struct { int words, strided_bytes; void (*on_host)(); unsigned *block_index, *thread_index; } kernel;

typedef struct work {
	int (*run)(struct work *); // returns whether it could
	char *to, *from;
	size_t bytes;
	kernel *kernel;
	launch_config config;
	word words[most_words];
	struct work *next;
} work;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static work *streams[most_streams];
static word last_stream = 2;

static work **queue_of(word stream) { return &streams[stream == 1 ? 0 : stream]; }

// advance appends w, unless it is null, and runs all that can run. It returns whether the stream is then idle.
static int advance(word stream, work *w) {
	pthread_mutex_lock(&lock);
	work **end = queue_of(stream);
	while (*end) end = &(*end)->next;
	if (w) *end = memcpy(malloc(sizeof *w), w, sizeof *w);
	for (int progress = 1; progress--;)
		for (work **s = streams; s <= &streams[last_stream]; s++)
			while ((w = *s) && w->run(w)) *s = w->next, free(w), progress = 1;
	int idle = !*queue_of(stream);
	pthread_mutex_unlock(&lock);
	return idle;
}

static int copy(work *w) { return memcpy(w->to, w->from, w->bytes), 1; }
static int copy_staged(work *w) { return copy(w), free(w->from), 1; }
static int fill(work *w) { return memset(w->to, w->words[0], w->bytes), 1; }
static int is_set(work *w) { return *(volatile char *)w->from; }
static int queue(word stream, work w) { return advance(stream, &w), 0; }

int cuDriverGetVersion(int *version) { return *version = 12080, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = memory_bytes, 0; }

int cuDeviceGetAttribute(int *value, int which) {
	enum { multiprocessors = 16, major = 75, memory_pools = 115 };
	return *value = which == multiprocessors ? 132 : which == major ? 9 : which == memory_pools, 0;
}

int cuStreamCreate(word *stream) { return (*stream = __sync_add_and_fetch(&last_stream, 1)) < most_streams ? 0 : out_of_memory; }
int cuStreamQuery(word stream) { return advance(stream, 0) ? 0 : not_ready; }
int cuStreamWaitValue32_v2(word stream, char *gate) { return queue(stream, (work){is_set, .from = gate}); }

// An event is the flag that its latest record sets.
int cuEventCreate(char ***event) { return *event = calloc(1, sizeof(char *)), 0; }
int cuEventRecord(char **event, word stream) { return queue(stream, (work){fill, *event = calloc(1, 1), .bytes = 1, .words = {1}}); }
int cuEventQuery(char **event) { return advance(0, 0), *(volatile char *)*event ? 0 : not_ready; }
int cuStreamWaitEvent(word stream, char **event) { return queue(stream, (work){is_set, .from = *event}); }

int cuStreamSynchronize(word stream) {
	char *end;
	for (cuEventRecord(&end, stream); cuEventQuery(&end);) usleep(50);
	return 0;
}

// The size lies before the memory, which is never reused.
int cuMemAllocAsync(char **memory, size_t bytes) {
	if (bytes > memory_bytes) return out_of_memory;
	char *whole = aligned_alloc(256, (bytes + 511) / 256 * 256);
	*(size_t *)whole = bytes;
	return *memory = memset(whole + 256, 0xff, bytes), 0;
}

int cuMemFreeAsync(char *memory, word stream) { return queue(stream, (work){fill, memory, .bytes = *(size_t *)(memory - 256), .words = {0xff}}); }
int cuMemHostAlloc(char **memory, size_t bytes) { return cuMemAllocAsync(memory, bytes); }
int cuMemsetD8Async(char *to, char value, size_t bytes, word stream) { return queue(stream, (work){fill, to, .bytes = bytes, .words = {value}}); }
int cuMemcpyDtoDAsync_v2(char *to, char *from, size_t bytes, word stream) { return queue(stream, (work){copy, to, from, bytes}); }
int cuMemcpyDtoHAsync_v2(char *to, char *from, size_t bytes, word stream) { return queue(stream, (work){copy, to, from, bytes}); }

int cuMemcpyHtoDAsync_v2(char *to, char *from, size_t bytes, word stream) {
	return queue(stream, (work){copy_staged, to, memcpy(malloc(bytes), from, bytes), bytes});
}

int cuLibraryLoadData(kernel **library, char *text) {
	kernel *k = *library = calloc(1, sizeof(kernel));
	k->words = atoi(strstr(text, "args[") + strlen("args[")) / sizeof(word);
	if (strstr(text, "rem.s64")) k->strided_bytes = atoi(strstr(text, "st.global.") + strlen("st.global.b")) / 8;
	return k->strided_bytes || k->words == 7 ? 0 : not_supported;
}

int cuLibraryGetModule(kernel **module, kernel *library) { return *module = library, 0; }
int cuModuleLoadData(kernel **module, char *path) { return (*module = calloc(1, sizeof(kernel)))->on_host = dlopen(path, RTLD_NOW), 0; }

int cuModuleGetFunction(kernel **function, kernel *module, char *name) {
	void *library = module->on_host;
	if (!library) return *function = module, 0;
	kernel *k = *function = calloc(1, sizeof(kernel));
	*k = (kernel){.on_host = dlsym(library, name), .block_index = dlsym(library, "blockIdx"), .thread_index = dlsym(library, "threadIdx")};
	return k->words = ((int (*)(char *))dlsym(library, "count_parameters"))(name), 0;
}

static char *array(word w, unsigned layer) { return (char *)(w & 1 ? ((word *)(w - 1))[layer] : w); }

static int launch(work *w) {
	kernel *k = w->kernel;
	word *a = w->words;
	if (k->on_host) {
		for (*k->block_index = 0; *k->block_index < w->config.grid[0]; ++*k->block_index)
			for (*k->thread_index = 0; *k->thread_index < w->config.block[0]; ++*k->thread_index)
				k->on_host(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
	} else if (k->strided_bytes) {
		for (word i = 0; i < a[3]; i++) {
			word to = a[4], from = a[5], rest = i;
			for (word *axis = a + 6; axis < a + k->words; rest /= *axis, axis += 3) to += rest % *axis * axis[1], from += rest % *axis * axis[2];
			memcpy(array(a[1], 0) + to * k->strided_bytes, array(a[2], 0) + from * k->strided_bytes, k->strided_bytes);
		}
	} else {
		for (unsigned layer = 0; layer < w->config.grid[1]; layer++) memcpy(array(a[1], layer), array(a[2], layer), a[6]);
	}
	return 1;
}

int cuLaunchKernelEx(launch_config *config, kernel *k, word **parameters) {
	work w = {launch, .kernel = k, .config = *config};
	for (int i = 0; i < k->words; i++) w.words[i] = k->on_host ? *parameters[i] : parameters[0][i];
	return queue(config->stream, w);
}
