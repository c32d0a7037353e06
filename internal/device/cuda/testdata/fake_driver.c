// A stand-in for NVIDIA's driver, for testing the host's side with no GPU. Device memory is the heap, and work is done
// at once, though an event takes some queries to say so. It knows two kernels, which it tells apart by their lanes:
// cudatest.Sum and the copy kernel. Any PTX that axle did not write is taken to be echo, below.
// The test defines every function that is not here, to do nothing.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t word;
enum { invalid_value = 1, not_ready = 600, misaligned_address = 716 };
enum { sum_lanes = 32, queries_until_ready = 20, most_words = 512 };

int cuDriverGetVersion(int *version) { return *version = 12080, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = 1 << 30, 0; }

int cuDeviceGetAttribute(int *value, int which) {
	enum { multiprocessors = 16, major = 75, memory_pools = 115 };
	*value = which == multiprocessors ? 132 : which == major ? 9 : which == memory_pools;
	return 0;
}

// The size lies before the memory, so that freeing can spoil the contents.
int cuMemAllocAsync(char **memory, size_t bytes) {
	char *whole = aligned_alloc(256, (bytes + 511) / 256 * 256);
	*(size_t *)whole = bytes;
	return *memory = whole + 256, 0;
}

int cuMemFreeAsync(char *memory) {
	explicit_bzero(memory, *(size_t *)(memory - 256));
	return free(memory - 256), 0;
}

int cuMemHostAlloc(char **memory, size_t bytes) { return cuMemAllocAsync(memory, bytes); }
int cuMemFreeHost(char *memory) { return cuMemFreeAsync(memory); }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t bytes) { return memcpy(to, from, bytes), 0; }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t bytes) { return memcpy(to, from, bytes), 0; }

// An event is the number of queries that it has yet to refuse.
int cuEventCreate(int **event) { return *event = calloc(1, sizeof(int)), 0; }
int cuEventDestroy_v2(int *event) { return free(event), 0; }
int cuEventRecord(int *event) { return *event = queries_until_ready, 0; }
int cuEventQuery(int *event) { return *event > 0 ? (--*event, not_ready) : 0; }

typedef struct { int passed_words, arrays, map_words; } kernel;

int cuLibraryLoadData(kernel **module, char *text) {
	kernel *k = *module = calloc(1, sizeof(kernel));
	if (!strstr(text, "args[")) return 0;
	k->passed_words = atoi(strstr(text, "args[") + strlen("args[")) / sizeof(word);
	k->map_words = strstr(text, "cvta.param") ? 16 : 0;
	for (char *at = text; (at = strstr(at, "+-1]")); at++) k->arrays++;
	return 0;
}

int cuLibraryGetModule(kernel **module, kernel *library) { return *module = library, 0; }
int cuModuleGetFunction(kernel **function, kernel *module) { return *function = module, 0; }
int cuFuncGetAttribute(int *most_threads) { return *most_threads = 512, 0; }
int cuLibraryUnload(kernel *module) { return free(module), 0; }

// A map is only its address.
int cuTensorMapEncodeTiled(word *map, int type, unsigned rank, word address, word *sizes, word *strides) {
	int refused = (word)map % 64 || address % 16 || rank < 1 || rank > 5;
	for (unsigned axis = 0; !refused && axis < rank; axis++) refused = sizes[axis] == 0 || (axis > 0 && strides[axis - 1] % 16);
	return refused ? invalid_value : (*map = address, 0);
}

typedef struct { unsigned groups, layers, depth, lanes; } dimensions;

static uint8_t *array(word w, unsigned layer) { return (uint8_t *)(w & 1 ? ((word *)(w - 1))[layer] : w); }

// The layers go last to first, since none may depend on another. A sum may find its first term by a tensor map.
static int run(kernel *k, dimensions *d, word *words) {
	if (d->layers == 0) return invalid_value;
	uint8_t *mapped = (uint8_t *)words[0];
	words += k->map_words;
	if (k->passed_words == 1) words = (word *)words[0];
	word first = (uint32_t)words[0], *arrays = words + 1, *params = arrays + k->arrays;
	for (unsigned layer = d->layers; layer-- > 0;) {
		uint8_t *to = array(arrays[0], layer), *from = array(arrays[1], layer);
		if (d->lanes != sum_lanes) {
			if (((word)to | (word)from) % 16) return misaligned_address;
			memmove(to, from, params[1]);
			continue;
		}
		if (k->map_words) from = mapped;
		for (word i = first * sum_lanes; i < (first + d->groups) * sum_lanes; i++) {
			uint8_t sum = from[i];
			for (int term = 2; term < k->arrays; term++) sum += array(arrays[term], layer)[i];
			to[i] = sum;
		}
	}
	return 0;
}

typedef struct { unsigned sizes[6], shared_bytes; void *stream, *attributes; unsigned attribute_count; } launch_config;

// echo(word *in, word *out, uint8_t a, word b) stores in[0] + a + b, the count of its launch's attributes, and its grid.
static int echo(launch_config *c, word **params) {
	word *in = (word *)*params[0], *out = (word *)*params[1];
	out[0] = in[0] + *(uint8_t *)params[2] + *params[3], out[1] = c->attribute_count;
	for (int i = 0; i < 6; i++) out[2 + i] = c->sizes[i];
	return 0;
}

int cuLaunchKernelEx(void *config, kernel *k, word **words) { return k->passed_words ? run(k, config, *words) : echo(config, words); }

typedef struct node {
	kernel *kernel;
	dimensions dimensions;
	word words[most_words];
	struct node *next;
} node;

typedef struct { kernel *kernel; dimensions dimensions; unsigned rest[3]; word **words; } node_params;

// A graph is its first node, which is empty. Its instance is itself.
int cuGraphCreate(node **graph) { return *graph = calloc(1, sizeof(node)), 0; }
int cuGraphInstantiateWithFlags(node **instance, node *graph) { return *instance = graph, 0; }

int cuGraphAddKernelNode_v2(node **added, node *last, void *dependencies, size_t count, node_params *p) {
	if (!p->kernel->passed_words) return invalid_value;
	while (last->next) last = last->next;
	node *n = *added = last->next = calloc(1, sizeof(node));
	n->kernel = p->kernel, n->dimensions = p->dimensions;
	return memcpy(n->words, *p->words, p->kernel->passed_words * sizeof(word)), 0;
}

int cuGraphExecKernelNodeSetParams_v2(node *instance, node *n, node_params *p) {
	return memcpy(n->words, *p->words, p->kernel->passed_words * sizeof(word)), 0;
}

int cuGraphLaunch(node *n) {
	int code = 0;
	while (code == 0 && (n = n->next)) code = run(n->kernel, &n->dimensions, n->words);
	return code;
}

int cuGraphExecDestroy(node *n) {
	for (node *next; n; n = next) next = n->next, free(n);
	return 0;
}
