/* The stand-in card's memory, streams and graphs. */
#define _GNU_SOURCE
#include "card.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void broken(const char *call, const char *rule) {
    fprintf(stderr, "stand-in: %s requires %s\n", call, rule);
    abort();
}

const char *setting(const char *name, const char *otherwise) {
    return getenv(name) ? getenv(name) : otherwise;
}

int opened_card;
bool has_kernel_faulted;

bool has_fault(const char *fault) {
    const char *card = getenv("STANDIN_FAULTY_CARD");
    const char *onset = getenv("STANDIN_ONSET");
    if (strcmp(setting("STANDIN_FAULT", ""), fault)) return false;
    if (card && atoi(card) != opened_card) return false;
    bool has_begun = !onset || !access(onset, F_OK);
    bool is_cured = !access(setting("STANDIN_CURE", ""), F_OK);
    return has_begun && !is_cured;
}

void slow_call(const char *name) {
    if (getenv("STANDIN_TRACE")) fprintf(stderr, "stand-in: slow call: %s\n", name);
    const char *slow = getenv("STANDIN_SLOW_CALL");
    if (slow && !strncmp(name, slow, strlen(slow))) sleep(atoi(setting("STANDIN_SLOW_SECS", "0")));
}

void *duplicate(const void *bytes, size_t length) { return memcpy(malloc(length), bytes, length); }

enum { SLOTS = 64 };
static struct {
    char *start;
    size_t bytes;
} allocations[SLOTS];

size_t free_memory(void) {
    size_t bytes = strtoull(setting("STANDIN_FREE_MIB", "80000"), NULL, 10) << 20;
    for (int i = 0; i < SLOTS; i++) bytes -= allocations[i].bytes;
    return bytes;
}

void *allocate(size_t bytes) {
    REQUIRE(bytes > 0 && bytes <= free_memory());
    int slot = 0;
    while (allocations[slot].start) REQUIRE(++slot < SLOTS);
    allocations[slot].bytes = bytes;
    return allocations[slot].start = aligned_alloc(256, (bytes + 255) / 256 * 256);
}

void release(void *address) {
    int slot = 0;
    while (allocations[slot].start != address) REQUIRE(++slot < SLOTS);
    free(address);
    memset(&allocations[slot], 0, sizeof allocations[slot]);
}

static void *resolve(uint64_t address, size_t bytes) {
    for (int i = 0; i < SLOTS; i++) {
        size_t offset = address - (uintptr_t)allocations[i].start;
        if (offset < allocations[i].bytes && bytes <= allocations[i].bytes - offset) return (void *)address;
    }
    return NULL;
}

void *on_card(const void *address, size_t bytes) {
    REQUIRE(resolve((uintptr_t)address, bytes));
    return (void *)address;
}

bool is_elf(const void *image) { return !memcmp(image, ELFMAG, SELFMAG); }

/* A cubin ends with its program headers, and PTX with a zero. */
static size_t length_of(const void *image) {
    const Elf64_Ehdr *header = image;
    return is_elf(image) ? header->e_phoff + header->e_phnum * header->e_phentsize : strlen(image) + 1;
}

struct function *find_function(const void *image, int machine, const char *name) {
    if (is_elf(image)) {
        const Elf64_Ehdr *header = image;
        REQUIRE(header->e_machine == machine && memmem(image, header->e_shoff, name, strlen(name) + 1));
    } else {
        char entry[64];
        snprintf(entry, sizeof entry, ".entry %s(", name);
        REQUIRE(strstr(image, entry));
    }
    struct function function = {.shared_limit = 48 << 10};
    snprintf(function.name, sizeof function.name, "%s", name);
    if (getenv("STANDIN_EMULATE")) {
        function.program = emulator_load(image, length_of(image));
        REQUIRE(function.program);
        fprintf(stderr, "stand-in: emulating %s\n", name);
    }
    return duplicate(&function, sizeof function);
}

static bool is_fused(const struct step *step) { return step->function && !strncmp(step->function->name, "fused", 5); }

static bool uses_tensor_cores(const struct step *step) {
    return !step->function || is_fused(step) || !strncmp(step->function->name, "product", 7);
}

/* Counts the fused kernels that run, and says whether this one is to touch an illegal address. */
static bool faults(const struct step *step) {
    static long fused_runs;
    if (!is_fused(step)) return false;
    fused_runs++;
    return fused_runs > atol(setting("STANDIN_FAULT_AFTER", "0")) && has_fault("fused-faults");
}

static void queue(struct stream *stream, struct step step) {
    REQUIRE(stream);
    if (stream->capture) {
        REQUIRE(stream->capture->length < 32);
        stream->capture->steps[stream->capture->length++] = step;
        return;
    }
    if (has_kernel_faulted) return;
    if (faults(&step)) {
        fprintf(stderr, "stand-in: %s touched an illegal address\n", step.function->name);
        has_kernel_faulted = true;
        return;
    }
    const char *throttle = getenv("STANDIN_THROTTLE_MS");
    if (throttle && uses_tensor_cores(&step)) usleep(1000 * atoi(throttle));
    if (step.function && step.function->program) {
        static uint64_t launches;
        REQUIRE(emulator_run(step.function->program, step.blocks, step.threads, step.shared_bytes, step.arguments, resolve,
                             launches++));
    } else {
        execute(&step);
    }
}

void launch(struct stream *stream, struct step step, void **arguments) {
    const struct program *program = step.function->program;
    if (program) {
        for (size_t i = 0; emulator_parameter_bytes(program, i); i++)
            memcpy(&step.arguments[i], arguments[i], emulator_parameter_bytes(program, i));
        queue(stream, step);
        return;
    }
    /* The size of each parameter, before the two for scratch memory. */
    const char *name = step.function->name;
    const char *sizes = !strncmp(name, "fused", 5)  ? "88884444"
                        : !strcmp(name, "inputs")   ? "88888"
                        : !strcmp(name, "digests")  ? "888844"
                        : !strcmp(name, "requant")  ? "88844"
                                                    : "888444";
    size_t count = strlen(sizes);
    for (size_t i = 0; i < count; i++) memcpy(&step.arguments[i], arguments[i], sizes[i] - '0');
    /* Each block writes a 128-byte tensor map for each of its two operands. */
    if (strstr(name, "_tma") || strstr(name, "_ws")) on_card(*(void **)arguments[count], 256 * step.blocks);
    REQUIRE(*(void **)arguments[count + 1] == NULL);
    queue(stream, step);
}

void multiply(struct stream *stream, struct product product) { queue(stream, (struct step){.product = product}); }

void begin_capture(struct stream *stream) {
    REQUIRE(!stream->capture);
    stream->capture = calloc(1, sizeof *stream->capture);
}

struct graph *end_capture(struct stream *stream) {
    struct graph *graph = stream->capture;
    REQUIRE(graph && graph->length > 0);
    stream->capture = NULL;
    return graph;
}

void replay(const struct graph *graph, struct stream *stream) {
    static bool said;
    if (!said) fputs("stand-in: replaying a graph\n", stderr);
    said = true;
    for (int i = 0; i < graph->length; i++) queue(stream, graph->steps[i]);
}

struct product described(enum format format, const void *a, const struct layout *a_layout, const void *b,
                         const struct layout *b_layout, void *c, const struct layout *c_layout) {
    REQUIRE(a_layout->rows == b_layout->rows && a_layout->type == b_layout->type);
    REQUIRE(c_layout->rows == a_layout->columns && c_layout->columns == b_layout->columns);
    return (struct product){format, c_layout->rows,   c_layout->columns, a_layout->rows,  a, b,
                            c,      a_layout->stride, b_layout->stride,  c_layout->stride};
}
