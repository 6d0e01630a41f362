// One layer on cooperative matrices: x[rows][inputs] times w[outputs][inputs], requantized.
//
// A workgroup takes a tile of rows and outputs, 64 inputs a step. It copies each step's operands
// into shared memory, and fetches the next step's into registers while it multiplies. Each
// subgroup keeps the sums of one part of the tile, as a grid of matrices.
//
// Nothing here depends on how a driver spreads a matrix over a subgroup: matrices are only loaded
// from shared memory, multiplied, and stored to it. `Tiling::new` in tiling.rs holds the sizes to
// the divisions that are made below. After a change, run `scripts/check-shaders --write`.
#version 460
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

// The device multiplies an M by K matrix with a K by N one.
layout(constant_id = 0) const uint M = 16;
layout(constant_id = 1) const uint N = 16;
layout(constant_id = 2) const uint K = 16;
layout(constant_id = 3) const uint SUBGROUP_SIZE = 32;
layout(constant_id = 4) const uint TILE_ROWS = 128;
layout(constant_id = 5) const uint TILE_OUTPUTS = 128;
// A subgroup's part of the tile.
layout(constant_id = 6) const uint PART_ROWS = 32;
layout(constant_id = 7) const uint PART_OUTPUTS = 64;
// SUBGROUP_SIZE for each part.
layout(local_size_x_id = 8) in;

layout(push_constant) uniform Layer {
    // The rows that are wanted. The buffers have room for whole tiles.
    uint rows;
    uint inputs;
    uint outputs;
    uint shift;
    // Which results to write. The stress check asks for both.
    uint writes_operands;
    uint writes_sums;
} layer;

layout(binding = 0) readonly buffer X { uvec4 x[]; };
layout(binding = 1) readonly buffer W { uvec4 w[]; };
layout(binding = 2) readonly buffer Table { uint table[256]; };
layout(binding = 3) writeonly buffer Operands { uint operands[]; };
layout(binding = 4) writeonly buffer Sums { uvec4 sums[]; };

const uint THREADS = TILE_ROWS / PART_ROWS * (TILE_OUTPUTS / PART_OUTPUTS) * SUBGROUP_SIZE;
const uint MATRICES_DOWN = PART_ROWS / M;
const uint MATRICES_ACROSS = PART_OUTPUTS / N;

// The inputs of a step, and the 16-byte vectors that hold them.
const uint STEP = 64;
const uint STEP_VECTORS = STEP / 16;
const uint X_FETCHES = (TILE_ROWS * STEP_VECTORS + THREADS - 1) / THREADS;
const uint W_FETCHES = (TILE_OUTPUTS * STEP_VECTORS + THREADS - 1) / THREADS;

// A card's step is unrolled whole. Only software has shallower matrices, each product of which
// becomes thousands of instructions, and its compiler would take minutes over eight times as many.
const uint UNROLLED_INPUTS = K < 16 ? K : STEP;

// Shared memory is counted in words. A row of operands has 16 bytes of padding, so that
// neighbouring rows start in different banks and each stays aligned as matrices must be.
const uint OPERAND_STRIDE = STEP / 4 + 4;
const uint W_START = TILE_ROWS * OPERAND_STRIDE;
const uint OPERAND_WORDS = W_START + TILE_OUTPUTS * OPERAND_STRIDE;

// The sums leave through the same memory, in strips of M rows for each subgroup. A strip's row
// becomes 32 bytes of operands, which is the least that a card writes to its memory at once.
const uint STRIP_OUTPUTS = 32;
const uint STRIP_STRIDE = STRIP_OUTPUTS + 4;
const uint STRIP_WORDS = M * STRIP_STRIDE;
const uint ALL_STRIP_WORDS = THREADS / SUBGROUP_SIZE * STRIP_WORDS;

const uint TABLE_START = OPERAND_WORDS > ALL_STRIP_WORDS ? OPERAND_WORDS : ALL_STRIP_WORDS;

// It is the only shared variable, so that it starts on an aligned address.
shared uint staged[TABLE_START + 256];

#ifdef MODEL_MATRICES
#include "model.glsl"
#else
#define XMatrix coopmat<int8_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define WMatrix coopmat<int8_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define SumMatrix coopmat<int, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define ZERO_SUMS SumMatrix(0)
#define SUBGROUP gl_SubgroupID
#define LANE gl_SubgroupInvocationID
#endif

// Workgroups run roughly in the order of their numbers. Going down a band of this many tiles
// before going across lets those that run together share both x and w in the cache.
const uint BAND_TILES = 8;

// The first row and the first output of this workgroup's tile.
uvec2 tile_origin() {
    uint number = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    uint band_size = BAND_TILES * gl_NumWorkGroups.x;
    uint band_top = number / band_size * BAND_TILES;
    uint band_height = min(BAND_TILES, gl_NumWorkGroups.y - band_top);
    uint in_band = number % band_size;
    uint down = band_top + in_band % band_height;
    uint across = in_band / band_height;
    return uvec2(down * TILE_ROWS, across * TILE_OUTPUTS);
}

// Whether a thread has a vector to move in this turn. The test is constant wherever the threads
// divide the vectors.
bool has_vector(uint turn, uint rows) {
    uint vectors = rows * STEP_VECTORS;
    return (turn + 1) * THREADS <= vectors || turn * THREADS + gl_LocalInvocationID.x < vectors;
}

// Where that vector is in x or w.
uint source_of(uint turn, uint first_row, uint first_input) {
    uint vector = turn * THREADS + gl_LocalInvocationID.x;
    uint row = first_row + vector / STEP_VECTORS;
    return row * (layer.inputs / 16) + first_input / 16 + vector % STEP_VECTORS;
}

uvec4 next_x[X_FETCHES];
uvec4 next_w[W_FETCHES];

void fetch_step(uvec2 origin, uint first_input) {
    [[unroll]] for (uint turn = 0; turn < X_FETCHES; turn++) {
        if (has_vector(turn, TILE_ROWS)) {
            next_x[turn] = x[source_of(turn, origin.x, first_input)];
        }
    }
    [[unroll]] for (uint turn = 0; turn < W_FETCHES; turn++) {
        if (has_vector(turn, TILE_OUTPUTS)) {
            next_w[turn] = w[source_of(turn, origin.y, first_input)];
        }
    }
}

void stage_vector(uint start, uint turn, uvec4 words) {
    uint vector = turn * THREADS + gl_LocalInvocationID.x;
    uint place = start + vector / STEP_VECTORS * OPERAND_STRIDE + vector % STEP_VECTORS * 4;
    staged[place] = words.x;
    staged[place + 1] = words.y;
    staged[place + 2] = words.z;
    staged[place + 3] = words.w;
}

void stage_step() {
    [[unroll]] for (uint turn = 0; turn < X_FETCHES; turn++) {
        if (has_vector(turn, TILE_ROWS)) {
            stage_vector(0, turn, next_x[turn]);
        }
    }
    [[unroll]] for (uint turn = 0; turn < W_FETCHES; turn++) {
        if (has_vector(turn, TILE_OUTPUTS)) {
            stage_vector(W_START, turn, next_w[turn]);
        }
    }
}

uint requantize(uint sum) {
    return staged[TABLE_START + ((sum >> layer.shift) & 255)];
}

// Writes out the strip that a subgroup has stored at `start`, four neighbouring sums at a time.
void write_strip(uint start, uint first_row, uint first_output) {
    const uint FOURS_ACROSS = STRIP_OUTPUTS / 4;
    for (uint four = LANE; four < M * FOURS_ACROSS; four += SUBGROUP_SIZE) {
        uint row = four / FOURS_ACROSS;
        uint column = four % FOURS_ACROSS * 4;
        uint place = start + row * STRIP_STRIDE + column;
        uvec4 found = uvec4(staged[place], staged[place + 1], staged[place + 2], staged[place + 3]);
        uint target = (first_row + row) * (layer.outputs / 4) + (first_output + column) / 4;
        if (layer.writes_operands != 0) {
            operands[target] = requantize(found.x) | requantize(found.y) << 8
                | requantize(found.z) << 16 | requantize(found.w) << 24;
        }
        if (layer.writes_sums != 0) {
            sums[target] = found;
        }
    }
}

void main() {
    uvec2 origin = tile_origin();
    const uint PARTS_ACROSS = TILE_OUTPUTS / PART_OUTPUTS;
    // This subgroup's first row and first output within the tile.
    uvec2 part = uvec2(SUBGROUP / PARTS_ACROSS * PART_ROWS, SUBGROUP % PARTS_ACROSS * PART_OUTPUTS);
    // A subgroup that is past the last row only helps to stage.
    bool is_wanted = origin.x + part.x < layer.rows;

    for (uint entry = gl_LocalInvocationID.x; entry < 256; entry += THREADS) {
        staged[TABLE_START + entry] = table[entry];
    }
    SumMatrix part_sums[MATRICES_DOWN * MATRICES_ACROSS];
    [[unroll]] for (uint index = 0; index < MATRICES_DOWN * MATRICES_ACROSS; index++) {
        part_sums[index] = ZERO_SUMS;
    }

    fetch_step(origin, 0);
    [[dont_unroll]] for (uint first_input = 0; first_input < layer.inputs; first_input += STEP) {
        stage_step();
        barrier();
        if (first_input + STEP < layer.inputs) {
            fetch_step(origin, first_input + STEP);
        }
        [[dont_unroll]] for (uint run = 0; is_wanted && run < STEP; run += UNROLLED_INPUTS) {
            [[unroll]] for (uint taken = 0; taken < UNROLLED_INPUTS; taken += K) {
                uint word = (run + taken) / 4;
                XMatrix x_matrices[MATRICES_DOWN];
                [[unroll]] for (uint down = 0; down < MATRICES_DOWN; down++) {
                    uint place = (part.x + down * M) * OPERAND_STRIDE + word;
                    coopMatLoad(x_matrices[down], staged, place, OPERAND_STRIDE,
                                gl_CooperativeMatrixLayoutRowMajor);
                }
                [[unroll]] for (uint across = 0; across < MATRICES_ACROSS; across++) {
                    // A row of w is a column of the product's second matrix.
                    WMatrix w_matrix;
                    uint place = W_START + (part.y + across * N) * OPERAND_STRIDE + word;
                    coopMatLoad(w_matrix, staged, place, OPERAND_STRIDE,
                                gl_CooperativeMatrixLayoutColumnMajor);
                    [[unroll]] for (uint down = 0; down < MATRICES_DOWN; down++) {
                        uint index = down * MATRICES_ACROSS + across;
                        part_sums[index] =
                            coopMatMulAdd(x_matrices[down], w_matrix, part_sums[index]);
                    }
                }
            }
        }
        barrier();
    }

    const uint STRIP_MATRICES = STRIP_OUTPUTS / N;
    uint start = SUBGROUP * STRIP_WORDS;
    [[unroll]] for (uint down = 0; down < MATRICES_DOWN; down++) {
        [[unroll]] for (uint across = 0; across < MATRICES_ACROSS; across += STRIP_MATRICES) {
            [[unroll]] for (uint matrix = 0; matrix < STRIP_MATRICES; matrix++) {
                coopMatStore(part_sums[down * MATRICES_ACROSS + across + matrix], staged,
                             start + matrix * N, STRIP_STRIDE, gl_CooperativeMatrixLayoutRowMajor);
            }
            barrier();
            if (is_wanted) {
                write_strip(start, origin.x + part.x + down * M, origin.y + part.y + across * N);
            }
            barrier();
        }
    }
}
