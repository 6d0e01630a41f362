/* A card made of host memory, behind the stand-ins for NVIDIA's and AMD's libraries.
 *
 * It exists so that tests can run the bindings. A call that breaks a vendor's
 * documented rules aborts. The environment describes the card:
 *
 *   STANDIN_ARCH             90, 103, ... for CUDA; gfx942, ... for HIP
 *   STANDIN_NAME             for CUDA: the card's name
 *   STANDIN_VERSION          the driver's version number
 *   STANDIN_FREE_MIB         free memory
 *   STANDIN_MULTIPROCESSORS  for CUDA
 *   STANDIN_CARDS            for CUDA: a file with a digit for each card, by default one card, 0
 *   STANDIN_EMULATE          run each kernel's PTX in the emulator, in place of its model
 *   STANDIN_TRACE            say when a call is made that can take seconds on a cold machine
 *   STANDIN_SLOW_CALL        one such call, such as cuInit or cublasCreate_v2, or the start of its name
 *   STANDIN_SLOW_SECS        how long that call takes
 *   STANDIN_THROTTLE_MS      added to each product on tensor cores, ours or a library's, as on a CMP card
 *   STANDIN_FAULT            one of those that has_fault is asked about
 *   STANDIN_FAULTY_CARD      the one card that has the fault
 *   STANDIN_ONSET            a file that must exist before the fault begins
 *   STANDIN_CURE             a file that ends the fault by existing
 *   STANDIN_FAULT_AFTER      for fused-faults: how many fused kernels of a process run well first
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define REQUIRE(rule) ((rule) ? (void)0 : broken(__func__, #rule))
_Noreturn void broken(const char *call, const char *rule);

const char *setting(const char *name, const char *otherwise);
bool has_fault(const char *fault);
void slow_call(const char *name);

/* The card that this process has opened. */
extern int opened_card;
/* A kernel of this process has touched an illegal address. Nothing clears that, not even a cure. */
extern bool has_kernel_faulted;

/* From miner-gpu/emulator. */
struct program;
const struct program *emulator_load(const void *image, size_t length);
size_t emulator_parameter_bytes(const struct program *program, size_t index);
bool emulator_run(const struct program *program, uint32_t blocks, uint32_t threads, uint32_t shared_bytes,
                  const uint64_t *arguments, void *(*resolve)(uint64_t address, size_t length), uint64_t seed);

size_t free_memory(void);
void *allocate(size_t bytes);
void release(void *address);
/* Returns the address, having checked that so many bytes there are in one allocation. */
void *on_card(const void *address, size_t bytes);

bool is_elf(const void *image);

/* A kernel of an image, which must be PTX or for this ELF machine. */
struct function {
    char name[32];
    unsigned shared_limit;
    /* Null unless it is emulated. */
    const struct program *program;
};
struct function *find_function(const void *image, int machine, const char *name);

enum format { INT8, E4M3, E4M3_FNUZ };

/* Column-major C = transpose(A) B, the one form that is supported. */
struct product {
    enum format format;
    long m, n, k;
    const void *a, *b;
    void *c;
    long a_stride, b_stride, c_stride;
};

/* A launch if it has a function, else a product. */
struct step {
    const struct function *function;
    unsigned blocks, threads, shared_bytes;
    uint64_t arguments[10];
    struct product product;
};
void execute(const struct step *step);

struct graph {
    int length;
    struct step steps[32];
};

/* Work runs at once, unless it is being captured. */
struct stream {
    struct graph *capture;
    /* HIP: a capture on it has failed. */
    bool is_ruined;
};
void launch(struct stream *stream, struct step step, void **arguments);
void multiply(struct stream *stream, struct product product);
void begin_capture(struct stream *stream);
struct graph *end_capture(struct stream *stream);
void replay(const struct graph *graph, struct stream *stream);
void *duplicate(const void *bytes, size_t length);

/* What the two Lt libraries describe a product with. */
struct layout {
    int type;
    uint64_t rows, columns;
    int64_t stride;
};
struct operation {
    int on_a, on_b;
};
struct product described(enum format format, const void *a, const struct layout *a_layout, const void *b,
                         const struct layout *b_layout, void *c, const struct layout *c_layout);
