/* Stands in for libcuda, cuBLAS, cuBLASLt and NVML. The driver's functions are compiled against
 * NVIDIA's own header, which so checks their names and types. */
#include <cuda.h>
#include <elf.h>
#include <library_types.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "card.h"

static bool started;
static _Thread_local CUcontext current;
static char primary, green;
static int version(void) { return atoi(setting("STANDIN_VERSION", "13000")); }
static int capability(void) { return atoi(setting("STANDIN_ARCH", "90")); }
static int multiprocessors(void) { return atoi(setting("STANDIN_MULTIPROCESSORS", "132")); }

/* The most shared memory that a block may ask for. */
static int shared_limit(void) {
    switch (capability()) {
    case 61: return 48 << 10;
    case 70: return 96 << 10;
    case 75: return 64 << 10;
    case 80: return 163 << 10;
    case 90: case 100: case 103: case 110: return 227 << 10;
    default: return 99 << 10;
    }
}

/* Read when the driver starts. A digit is a card's bus address, and `x` a card that does not answer.
 * The driver numbers the cards in the order given. */
static char cards[16] = "0";
static void find_cards(void) {
    FILE *file = fopen(setting("STANDIN_CARDS", ""), "r");
    if (!file) return;
    REQUIRE(fgets(cards, sizeof cards, file));
    fclose(file);
}

/* After a kernel's fault every call fails until the process ends, whatever its context. The launch
 * itself succeeds, since it returns before the kernel runs. */
#define FAULT_STATUS CUDA_ERROR_ILLEGAL_ADDRESS
#define FAIL_IF_FAULTED if (has_kernel_faulted) return FAULT_STATUS

/* Every call with this macro as its body needs a current context, and otherwise succeeds. */
#define IN_CONTEXT(...) { FAIL_IF_FAULTED; REQUIRE(current); __VA_ARGS__; return 0; }
#define STARTED(...) { FAIL_IF_FAULTED; REQUIRE(started); __VA_ARGS__; return 0; }
#define STREAM ((struct stream *)stream)

CUresult cuDriverGetVersion(int *out) { return *out = version(), 0; }
CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAMED(known) case known: return *name = #known, 0
    switch (error) {
        NAMED(CUDA_ERROR_INVALID_VALUE);
        NAMED(CUDA_ERROR_NO_DEVICE);
        NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU);
        NAMED(CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
        NAMED(CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
        NAMED(CUDA_ERROR_ILLEGAL_ADDRESS);
        NAMED(CUDA_ERROR_LAUNCH_TIMEOUT);
        NAMED(CUDA_ERROR_LAUNCH_FAILED);
        NAMED(CUDA_ERROR_SYSTEM_NOT_READY);
        NAMED(CUDA_ERROR_UNKNOWN);
    default: return *name = NULL, CUDA_ERROR_INVALID_VALUE;
    }
}
CUresult cuInit(unsigned flags) {
    FAIL_IF_FAULTED;
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    slow_call(__func__);
    if (has_fault("init-fails")) return CUDA_ERROR_SYSTEM_NOT_READY;
    if (has_fault("no-card")) return CUDA_ERROR_NO_DEVICE;
    find_cards();
    started = true;
    return 0;
}
CUresult cuDeviceGetCount(int *count) STARTED(*count = strlen(cards))
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    FAIL_IF_FAULTED;
    *device = cards[ordinal] - '0';
    return cards[ordinal] == 'x' ? CUDA_ERROR_UNKNOWN : 0;
}
CUresult cuDeviceGetName(char *name, int length, CUdevice device) STARTED(snprintf(name, length, "%s", setting("STANDIN_NAME", "Stand-in")))
CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device) STARTED(snprintf(id, length, "0000:FF:1F.%d", device))
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) STARTED(*bytes = (size_t)80 << 30)
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    FAIL_IF_FAULTED;
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = capability() / 10, 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = capability() % 10, 0;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = multiprocessors(), 0;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) STARTED(REQUIRE(flags == CU_CTX_SCHED_BLOCKING_SYNC))
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
    STARTED(slow_call(__func__), opened_card = device, *context = (CUcontext)&primary)
CUresult cuDevicePrimaryCtxRelease(CUdevice device) STARTED()
CUresult cuCtxSetCurrent(CUcontext context) STARTED(current = context)

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource *whole, CUdevResourceType type)
    STARTED(REQUIRE(version() >= 12040 && type == CU_DEV_RESOURCE_TYPE_SM), whole->type = type, whole->sm.smCount = 132)
CUresult cuDevSmResourceSplitByCount(CUdevResource *shares, unsigned *count, const CUdevResource *whole,
                                     CUdevResource *rest, unsigned flags, unsigned least) {
    FAIL_IF_FAULTED;
    REQUIRE(*count == 1 && whole->sm.smCount == 132);
    shares->type = whole->type;
    shares->sm.smCount = (least + 7) / 8 * 8;
    return *count = shares->sm.smCount <= 132, 0;
}
CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *description, CUdevResource *share, unsigned count)
    STARTED(REQUIRE(count == 1), *description = duplicate(share, sizeof *share))
CUresult cuGreenCtxCreate(CUgreenCtx *handle, CUdevResourceDesc description, CUdevice device, unsigned flags) {
    FAIL_IF_FAULTED;
    REQUIRE(flags == CU_GREEN_CTX_DEFAULT_STREAM);
    fprintf(stderr, "stand-in: green context of %u\n", ((CUdevResource *)description)->sm.smCount);
    return *handle = (CUgreenCtx)&green, 0;
}
CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx handle) STARTED(*context = (CUcontext)handle)
CUresult cuGreenCtxStreamCreate(CUstream *stream, CUgreenCtx handle, unsigned flags, int priority)
    IN_CONTEXT(REQUIRE(flags == CU_STREAM_NON_BLOCKING), *stream = calloc(1, sizeof(struct stream)))
CUresult cuGreenCtxDestroy(CUgreenCtx handle) STARTED(REQUIRE(current != (CUcontext)handle))

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
    IN_CONTEXT(REQUIRE(current == (CUcontext)&primary), *stream = calloc(1, sizeof(struct stream)))
CUresult cuStreamSynchronize(CUstream stream) IN_CONTEXT(REQUIRE(!STREAM->capture))
CUresult cuStreamDestroy(CUstream stream) IN_CONTEXT(free(stream))

CUresult cuMemGetInfo(size_t *left, size_t *total) IN_CONTEXT(*left = free_memory(), *total = (size_t)80 << 30)
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) IN_CONTEXT(*address = (CUdeviceptr)allocate(bytes))
CUresult cuMemFree(CUdeviceptr address) IN_CONTEXT(release((void *)address))
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
    IN_CONTEXT(memcpy(on_card((void *)to, bytes), from, bytes))
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
    IN_CONTEXT(memcpy(to, on_card((void *)from, bytes), bytes))

/* A cubin runs on its own architecture, and before Hopper on the later ones of its generation. */
static CUresult load_cubin(const Elf64_Ehdr *header) {
    bool has_new_header = header->e_ident[EI_ABIVERSION] >= 8;
    int built_for = (has_new_header ? header->e_flags >> 8 : header->e_flags) & 255;
    bool is_later_in_generation = built_for < 90 && built_for / 10 == capability() / 10 && built_for < capability();
    return built_for == capability() || is_later_in_generation ? 0 : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

static CUresult compile_ptx(const char *ptx) {
    int major, minor, target;
    const char *head = strstr(ptx, ".version ");
    REQUIRE(head && sscanf(head, ".version %d.%d .target sm_%d", &major, &minor, &target) == 3);
    slow_call("cuModuleLoadData");
    if (has_fault("no-compiler")) return CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
    /* CUDA 12.0 knows PTX 8.0, and each release at most one more. */
    if (1000 * (major + 4) + 10 * minor > version()) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return target <= capability() ? 0 : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    FAIL_IF_FAULTED;
    REQUIRE(current);
    *module = (CUmodule)image;
    return is_elf(image) ? load_cubin(image) : compile_ptx(image);
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
    IN_CONTEXT(*function = (CUfunction)find_function(module, 190, name))
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) IN_CONTEXT(
    REQUIRE(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= shared_limit()),
    ((struct function *)function)->shared_limit = value)
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **arguments, void **extra) {
    FAIL_IF_FAULTED;
    REQUIRE(current && grid_y * grid_z * block_y * block_z == 1 && block_x % 32 == 0 && !extra);
    REQUIRE(shared <= ((struct function *)function)->shared_limit);
    return launch(STREAM, (struct step){(struct function *)function, grid_x, block_x, shared}, arguments), 0;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) IN_CONTEXT(begin_capture(STREAM))
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) IN_CONTEXT(*graph = (CUgraph)end_capture(STREAM))
CUresult cuGraphInstantiateWithFlags(CUgraphExec *runnable, CUgraph graph, unsigned long long flags)
    IN_CONTEXT(*runnable = duplicate(graph, sizeof(struct graph)))
CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) IN_CONTEXT(replay((struct graph *)runnable, STREAM))
CUresult cuGraphDestroy(CUgraph graph) IN_CONTEXT(free(graph))
CUresult cuGraphExecDestroy(CUgraphExec runnable) IN_CONTEXT(free(runnable))

/* The libraries have statuses of their own. */
enum { STATUS_EXECUTION_FAILED = 13 };
#undef FAULT_STATUS
#define FAULT_STATUS STATUS_EXECUTION_FAILED

enum { OP_N = 0, OP_T = 1, COMPUTE_32F = 68, COMPUTE_32I = 72, GEMM_DEFAULT = -1 };
enum { DESC_TRANSA = 3, DESC_TRANSB = 4, DESC_FAST_ACCUM = 25, PREF_MAX_WORKSPACE_BYTES = 1 };

struct blas {
    struct stream *stream;
    void *workspace;
};

/* A library loads its kernels at its first product. */
static void load_kernels(const char *call) {
    static bool are_loaded;
    if (!are_loaded) slow_call(call);
    are_loaded = true;
}

int cublasCreate_v2(struct blas **handle) IN_CONTEXT(slow_call(__func__), *handle = calloc(1, sizeof **handle))
int cublasDestroy_v2(struct blas *handle) IN_CONTEXT(free(handle))
int cublasSetStream_v2(struct blas *handle, struct stream *stream) IN_CONTEXT(*handle = (struct blas){stream, NULL})
int cublasSetWorkspace_v2(struct blas *handle, void *workspace, size_t bytes) IN_CONTEXT(handle->workspace = on_card(workspace, bytes))
int cublasGemmEx(struct blas *handle, int on_a, int on_b, int m, int n, int k, const int32_t *alpha, const void *a,
                 cudaDataType a_type, int a_stride, const void *b, cudaDataType b_type, int b_stride, const int32_t *beta,
                 void *c, cudaDataType c_type, int c_stride, int compute, int algorithm) {
    FAIL_IF_FAULTED;
    REQUIRE(handle->workspace && on_a == OP_T && on_b == OP_N && *alpha == 1 && *beta == 0);
    REQUIRE(a_type == CUDA_R_8I && b_type == CUDA_R_8I && c_type == CUDA_R_32I && compute == COMPUTE_32I && algorithm == GEMM_DEFAULT);
    load_kernels(__func__);
    return multiply(handle->stream, (struct product){INT8, m, n, k, a, b, c, a_stride, b_stride, c_stride}), 0;
}

int cublasLtCreate(void **handle) IN_CONTEXT(slow_call(__func__), *handle = malloc(1))
int cublasLtDestroy(void *handle) IN_CONTEXT(free(handle))
int cublasLtMatmulDescCreate(struct operation **operation, int compute, cudaDataType scale)
    IN_CONTEXT(REQUIRE(compute == COMPUTE_32F && scale == CUDA_R_32F), *operation = calloc(1, sizeof **operation))
int cublasLtMatmulDescDestroy(void *operation) IN_CONTEXT(free(operation))
int cublasLtMatmulDescSetAttribute(struct operation *operation, int which, const void *value, size_t bytes) {
    if (which == DESC_FAST_ACCUM) return REQUIRE(bytes == 1 && *(const int8_t *)value == 0), 0;
    REQUIRE(bytes == 4 && (which == DESC_TRANSA || which == DESC_TRANSB));
    return memcpy(which == DESC_TRANSA ? &operation->on_a : &operation->on_b, value, 4), 0;
}
int cublasLtMatrixLayoutCreate(struct layout **layout, cudaDataType type, uint64_t rows, uint64_t columns, int64_t stride)
    IN_CONTEXT(*layout = duplicate(&(struct layout){type, rows, columns, stride}, sizeof **layout))
int cublasLtMatrixLayoutDestroy(void *layout) IN_CONTEXT(free(layout))
int cublasLtMatmulPreferenceCreate(uint64_t **preference) IN_CONTEXT(*preference = calloc(1, 8))
int cublasLtMatmulPreferenceDestroy(void *preference) IN_CONTEXT(free(preference))
int cublasLtMatmulPreferenceSetAttribute(uint64_t *preference, int which, const uint64_t *value, size_t bytes)
    IN_CONTEXT(REQUIRE(which == PREF_MAX_WORKSPACE_BYTES && bytes == 8), *preference = *value)
/* The result is 96 bytes and starts with the algorithm, in which this keeps the workspace it was promised. */
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, uint64_t *preference,
                                   int wanted, uint64_t *results, int *found)
    IN_CONTEXT(memset(results, 0, 96 * wanted), *results = *preference, *found = capability() >= 89)
int cublasLtMatmul(void *handle, struct operation *operation, const float *alpha, const void *a, struct layout *a_layout,
                   const void *b, struct layout *b_layout, const float *beta, const void *c, struct layout *c_layout, void *d,
                   struct layout *d_layout, const uint64_t *algorithm, void *workspace, size_t bytes, struct stream *stream) {
    FAIL_IF_FAULTED;
    REQUIRE(operation->on_a == OP_T && operation->on_b == OP_N && *alpha == 1 && *beta == 0);
    REQUIRE(a_layout->type == CUDA_R_8F_E4M3 && c_layout->type == CUDA_R_32F && d_layout->type == CUDA_R_32F);
    REQUIRE(*algorithm == bytes && on_card(workspace, bytes));
    load_kernels(__func__);
    return multiply(stream, described(E4M3, a, a_layout, b, b_layout, d, d_layout)), 0;
}

#include "nvml.c"
