/* Stands in for the HIP runtime, hipBLAS and hipBLASLt. The runtime's functions, and the libraries'
 * type and operation numbers, come from AMD's own headers. */
#define _GNU_SOURCE
#define __HIP_PLATFORM_AMD__
#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <hip/library_types.h>
#include <hipblas-common/hipblas-common.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "card.h"

static bool started;
static const char *arch(void) { return setting("STANDIN_ARCH", "gfx942"); }

/* Every call with this macro as its body needs the runtime started, and succeeds. */
#define STARTED(...) { REQUIRE(started); __VA_ARGS__; return 0; }
#define STREAM ((struct stream *)stream)

hipError_t hipInit(unsigned flags) {
    while (has_fault("hip-hangs")) pause();
    if (has_fault("hip-init-fails")) return hipErrorUnknown;
    if (has_fault("no-card")) return hipErrorNoDevice;
    return started = true, flags ? hipErrorInvalidValue : 0;
}
hipError_t hipRuntimeGetVersion(int *version) STARTED(*version = 70125424)
hipError_t hipGetDeviceCount(int *count) STARTED(*count = 1)
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    *properties = (hipDeviceProp_t){.name = "Stand-in", .totalGlobalMem = (size_t)192 << 30, .multiProcessorCount = 304};
    return snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s:sramecc+:xnack-", arch()), 0;
}
hipError_t hipDeviceGetPCIBusId(char *id, int length, int device) STARTED(snprintf(id, length, "0000:fe:1f.0"))
hipError_t hipSetDevice(int device) STARTED(REQUIRE(device == 0))
hipError_t hipSetDeviceFlags(unsigned flags) STARTED(REQUIRE(flags == hipDeviceScheduleBlockingSync))

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags)
    STARTED(REQUIRE(flags == hipStreamNonBlocking), *stream = calloc(1, sizeof(struct stream)))
hipError_t hipStreamSynchronize(hipStream_t stream) STARTED(REQUIRE(!STREAM->capture))
hipError_t hipStreamDestroy(hipStream_t stream) STARTED(free(stream))

hipError_t hipMemGetInfo(size_t *left, size_t *total) STARTED(*left = free_memory(), *total = (size_t)192 << 30)
hipError_t hipMalloc(void **address, size_t bytes) STARTED(*address = allocate(bytes))
hipError_t hipFree(void *address) STARTED(release(address))
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, const void *from, size_t bytes, hipStream_t stream)
    STARTED(memcpy(on_card(to, bytes), from, bytes))
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t bytes, hipStream_t stream)
    STARTED(memcpy(to, on_card(from, bytes), bytes))

/* A code object runs only on the chip that its metadata names. */
hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    REQUIRE(started && is_elf(image));
    const Elf64_Ehdr *header = image;
    *module = (hipModule_t)image;
    return memmem(image, header->e_shoff, arch(), strlen(arch())) ? 0 : hipErrorNoBinaryForGpu;
}
hipError_t hipModuleUnload(hipModule_t module) STARTED()
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name)
    STARTED(*function = (hipFunction_t)find_function(module, 224, name))
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned shared, hipStream_t stream, void **arguments,
                                 void **extra) {
    REQUIRE(grid_y * grid_z * block_y * block_z == 1 && block_x % 64 == 0 && block_x <= 1024 && !extra);
    REQUIRE(shared <= (strcmp(arch(), "gfx950") ? 64 : 160) << 10);
    /* As on ROCm 6.4 to 7.2, a stream refuses all work once a capture on it has failed. */
    STREAM->is_ruined |= STREAM->capture && has_fault("capture-fails");
    if (STREAM->is_ruined) return hipErrorStreamCaptureInvalidated;
    return launch(STREAM, (struct step){(struct function *)function, grid_x, block_x, shared}, arguments), 0;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode)
    STARTED(REQUIRE(mode == hipStreamCaptureModeThreadLocal), begin_capture(STREAM))
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
    if (STREAM->is_ruined) return STREAM->capture = NULL, hipErrorStreamCaptureInvalidated;
    return *graph = (hipGraph_t)end_capture(STREAM), 0;
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *runnable, hipGraph_t graph, unsigned long long flags)
    STARTED(*runnable = duplicate(graph, sizeof(struct graph)))
hipError_t hipGraphLaunch(hipGraphExec_t runnable, hipStream_t stream) STARTED(replay((struct graph *)runnable, STREAM))
hipError_t hipGraphDestroy(hipGraph_t graph) STARTED(free(graph))
hipError_t hipGraphExecDestroy(hipGraphExec_t runnable) STARTED(free(runnable))

enum { GEMM_DEFAULT = 160, DESC_TRANSA = 0, DESC_TRANSB = 1, PREF_MAX_WORKSPACE_BYTES = 1 };

int hipblasCreate(struct stream ***handle) {
    fprintf(stderr, "stand-in: matrix kernels from %s\n", setting("ROCBLAS_TENSILE_LIBPATH", "beside the library"));
    return *handle = calloc(1, sizeof **handle), 0;
}
int hipblasDestroy(void *handle) STARTED(free(handle))
int hipblasSetStream(struct stream **handle, struct stream *stream) STARTED(*handle = stream)
int hipblasGemmEx(struct stream **handle, hipblasOperation_t on_a, hipblasOperation_t on_b, int m, int n, int k,
                  const int32_t *alpha, const void *a, hipDataType a_type, int a_stride, const void *b, hipDataType b_type,
                  int b_stride, const int32_t *beta, void *c, hipDataType c_type, int c_stride, hipblasComputeType_t compute,
                  int algorithm) {
    REQUIRE(on_a == HIPBLAS_OP_T && on_b == HIPBLAS_OP_N && *alpha == 1 && *beta == 0 && algorithm == GEMM_DEFAULT);
    REQUIRE(a_type == HIP_R_8I && b_type == HIP_R_8I && c_type == HIP_R_32I && compute == HIPBLAS_COMPUTE_32I);
    /* The library may allocate, which ruins a capture and the stream that this handle is bound to. */
    REQUIRE(!(*handle)->capture);
    return multiply(*handle, (struct product){INT8, m, n, k, a, b, c, a_stride, b_stride, c_stride}), 0;
}

static hipDataType fp8(void) { return strcmp(arch(), "gfx942") ? HIP_R_8F_E4M3 : HIP_R_8F_E4M3_FNUZ; }

int hipblasLtCreate(void **handle) STARTED(*handle = malloc(1))
int hipblasLtDestroy(void *handle) STARTED(free(handle))
int hipblasLtMatmulDescCreate(struct operation **operation, hipblasComputeType_t compute, hipDataType scale)
    STARTED(REQUIRE(compute == HIPBLAS_COMPUTE_32F && scale == HIP_R_32F), *operation = calloc(1, sizeof **operation))
int hipblasLtMatmulDescDestroy(void *operation) STARTED(free(operation))
int hipblasLtMatmulDescSetAttribute(struct operation *operation, int which, const void *value, size_t bytes) {
    REQUIRE(bytes == 4 && (which == DESC_TRANSA || which == DESC_TRANSB));
    return memcpy(which == DESC_TRANSA ? &operation->on_a : &operation->on_b, value, 4), 0;
}
int hipblasLtMatrixLayoutCreate(struct layout **layout, hipDataType type, uint64_t rows, uint64_t columns, int64_t stride)
    STARTED(*layout = duplicate(&(struct layout){type, rows, columns, stride}, sizeof **layout))
int hipblasLtMatrixLayoutDestroy(void *layout) STARTED(free(layout))
int hipblasLtMatmulPreferenceCreate(uint64_t **preference) STARTED(*preference = calloc(1, 8))
int hipblasLtMatmulPreferenceDestroy(void *preference) STARTED(free(preference))
int hipblasLtMatmulPreferenceSetAttribute(uint64_t *preference, int which, const uint64_t *value, size_t bytes)
    STARTED(REQUIRE(which == PREF_MAX_WORKSPACE_BYTES && bytes == 8), *preference = *value)
/* The result is 56 bytes and starts with the algorithm, in which this keeps the workspace it was promised. */
int hipblasLtMatmulAlgoGetHeuristic(void *handle, void *operation, struct layout *a, void *b, void *c, void *d,
                                    uint64_t *preference, int wanted, uint64_t *results, int *found)
    STARTED(memset(results, 0, 56 * wanted), *results = *preference, *found = a->type == (int)fp8())
int hipblasLtMatmul(void *handle, struct operation *operation, const float *alpha, const void *a, struct layout *a_layout,
                    const void *b, struct layout *b_layout, const float *beta, const void *c, struct layout *c_layout, void *d,
                    struct layout *d_layout, const uint64_t *algorithm, void *workspace, size_t bytes, struct stream *stream) {
    REQUIRE(operation->on_a == HIPBLAS_OP_T && operation->on_b == HIPBLAS_OP_N && *alpha == 1 && *beta == 0);
    REQUIRE(c_layout->type == HIP_R_32F && d_layout->type == HIP_R_32F && *algorithm == bytes && on_card(workspace, bytes));
    REQUIRE(!stream->capture);
    return multiply(stream, described(fp8() == HIP_R_8F_E4M3 ? E4M3 : E4M3_FNUZ, a, a_layout, b, b_layout, d, d_layout)), 0;
}
