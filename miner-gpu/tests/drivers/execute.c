/* What the stand-in card's kernels and products do, quickly enough for the production profile. */
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "card.h"

struct batch {
    uint8_t challenge[32], target[32];
    uint64_t first_nonce;
    uint32_t count, is_listed;
};

static void *buffer(const struct step *step, int index, size_t bytes) {
    return on_card((void *)step->arguments[index], bytes);
}

static int16_t decode(enum format format, uint8_t byte) {
    if (format == INT8) return (int8_t)byte;
    int exponent = (byte >> 3 & 15) - (format == E4M3 ? 7 : 8);
    int size = exponent < 0 ? 0 : (8 + (byte & 7)) << exponent >> 3;
    return byte & 128 ? -size : size;
}

static int16_t *widen(enum format format, const void *matrix, long lines, long length, long stride) {
    const uint8_t *bytes = on_card(matrix, (lines - 1) * stride + length);
    int16_t values[256], *wide = malloc(2 * lines * length);
    for (int byte = 0; byte < 256; byte++) values[byte] = decode(format, byte);
    for (long line = 0; line < lines; line++)
        for (long i = 0; i < length; i++) wide[line * length + i] = values[bytes[line * stride + i]];
    return wide;
}

/* The sums, column after column. They are kept, since stress asks for one product five times. */
static const int32_t *sums_of(const struct product *p) {
    static struct product last;
    static int16_t *last_a, *last_b;
    static int32_t *sums;
    REQUIRE(p->a_stride >= p->k && p->b_stride >= p->k && p->c_stride >= p->m);
    REQUIRE(p->m % 16 == 0 && p->n % 16 == 0 && p->k % 16 == 0);
    long m = p->m, n = p->n, k = p->k;
    int16_t *a = widen(p->format, p->a, m, k, p->a_stride), *b = widen(p->format, p->b, n, k, p->b_stride);
    if (m != last.m || n != last.n || k != last.k || memcmp(a, last_a, 2 * m * k) || memcmp(b, last_b, 2 * n * k)) {
        /* Padding repeats the last column that counts. */
        long distinct = n;
        while (distinct > 1 && !memcmp(b + (distinct - 1) * k, b + (distinct - 2) * k, 2 * k)) distinct--;
        sums = realloc(sums, 4 * m * n);
        for (long first = 0; first < distinct; first += 16)
            for (long i = 0; i < m; i++)
                for (long j = first; j < first + 16 && j < distinct; j++) {
                    int32_t sum = 0;
                    for (long term = 0; term < k; term++) sum += a[i * k + term] * b[j * k + term];
                    sums[j * m + i] = sum;
                }
        for (long j = distinct; j < n; j++) memcpy(sums + j * m, sums + (distinct - 1) * m, 4 * m);
    }
    free(last_a), free(last_b);
    last = *p, last_a = a, last_b = b;
    return sums;
}

static void store_product(const struct product *p, bool as_floats) {
    const int32_t *sums = sums_of(p);
    int32_t *c = on_card(p->c, 4 * ((p->n - 1) * p->c_stride + p->m));
    bool lossy = has_fault("fp8-lossy");
    for (long j = 0; j < p->n; j++)
        for (long i = 0; i < p->m; i++) {
            int32_t sum = sums[j * p->m + i];
            /* No ordinary attempt has a sum this large, so only stress can find the loss. */
            float real = lossy && abs(sum) > 1 << 17 ? sum & ~3 : sum;
            memcpy(&c[j * p->c_stride + i], as_floats ? (void *)&real : &sum, 4);
        }
}

static int32_t as_integer(const void *sums, size_t index, bool floats) {
    return floats ? (int32_t)((const float *)sums)[index] : ((const int32_t *)sums)[index];
}

/* Writes a tag, the challenge and a nonce, and returns their length. */
static size_t prefix(uint8_t *message, const char *tag, const struct batch *batch, uint64_t offset) {
    size_t length = strlen(tag);
    uint64_t nonce = batch->first_nonce + offset;
    memcpy(message, tag, length);
    memcpy(message + length, batch->challenge, 32);
    memcpy(message + length + 32, &nonce, 8);
    return length + 40;
}

static void inputs(const struct step *step, const struct batch *batch, const uint64_t *offsets, size_t rows) {
    const uint8_t *codes = buffer(step, 2, 32);
    uint8_t *x = buffer(step, 3, 64 * rows), message[56], seed[48] = "ZFX-FP8C-X0-v0.1";
    EVP_MD_CTX *shake = EVP_MD_CTX_new();
    for (size_t row = 0; row < rows; row++, x += 64) {
        uint64_t offset = offsets[row < batch->count ? row : batch->count - 1];
        SHA256(message, prefix(message, "ZFX-attempt-v0.1", batch, offset), seed + 16);
        EVP_DigestInit(shake, EVP_shake256());
        EVP_DigestUpdate(shake, seed, sizeof seed);
        EVP_DigestFinalXOF(shake, x, 64);
        for (int i = 0; i < 64; i++) x[i] = codes[x[i] & 31];
    }
    EVP_MD_CTX_free(shake);
    *(uint32_t *)buffer(step, 4, 4) = 0;
}

static void digests(const struct step *step, const struct batch *batch, const uint64_t *offsets, size_t rows) {
    size_t outputs = step->arguments[4];
    REQUIRE(outputs <= 256 && batch->count <= rows);
    const void *sums = buffer(step, 2, 4 * rows * outputs);
    uint32_t *winners = buffer(step, 3, 4 + 36 * rows);
    for (uint32_t row = 0; row < batch->count; row++) {
        uint8_t message[55 + 4 * 256], digest[32];
        size_t length = prefix(message, "ZFX-result-v0.1", batch, offsets[row]);
        for (size_t i = 0; i < outputs; i++, length += 4) {
            int32_t sum = as_integer(sums, row * outputs + i, step->arguments[5]);
            memcpy(message + length, &sum, 4);
        }
        SHA256(message, length, digest);
        if (batch->is_listed || memcmp(digest, batch->target, 32) < 0) {
            uint32_t *record = winners + 1 + 9 * winners[0]++;
            record[0] = row;
            memcpy(record + 1, digest, 32);
        }
    }
}

void execute(const struct step *step) {
    if (!step->function) {
        store_product(&step->product, step->product.format != INT8);
        return;
    }
    const char *name = step->function->name;
    const uint64_t *argument = step->arguments;
    if (!strcmp(name, "inputs") || !strcmp(name, "digests")) {
        size_t rows = 128 * step->blocks;
        (name[0] == 'i' ? inputs : digests)(step, buffer(step, 0, 80), buffer(step, 1, 8 * rows), rows);
    } else if (!strcmp(name, "requant")) {
        size_t count = 4096 * (size_t)step->blocks;
        const void *sums = buffer(step, 0, 4 * count);
        uint8_t *table = buffer(step, 1, 256), *out = buffer(step, 2, count);
        for (size_t i = 0; i < count; i++) out[i] = table[as_integer(sums, i, argument[4]) >> argument[3] & 255];
    } else {
        bool fused = name[0] == 'f';
        long rows = argument[3 + fused], outputs = argument[4 + fused], depth = argument[5 + fused];
        enum format fp8 = strcmp(setting("STANDIN_ARCH", ""), "gfx942") ? E4M3 : E4M3_FNUZ;
        enum format format = strstr(name, "_fp8") ? fp8 : INT8;
        struct product product = {
            format, outputs, rows, depth, (void *)argument[1], (void *)argument[0], (void *)argument[2], depth, depth, outputs};
        if (!fused) {
            store_product(&product, false);
            return;
        }
        while (has_fault("fused-hangs")) pause();
        const int32_t *sums = sums_of(&product);
        uint8_t *table = buffer(step, 2, 256), *out = buffer(step, 3, rows * outputs);
        bool is_permuted = !strcmp(name, "fused_ws");
        for (long i = 0; i < rows * outputs; i++) {
            long held = is_permuted ? i / 64 * 64 + i % 16 / 2 * 8 + i / 16 % 4 * 2 + i % 2 : i;
            out[i] = table[sums[held] >> argument[7] & 255];
        }

        /* The checks do the dev profile first, so meeting it after production means mining. */
        static bool was_production;
        was_production |= outputs == 4096;
        REQUIRE(!(has_fault("fused-crashes-when-mining") && was_production && outputs == 256));
    }
}
