// For the checks alone: cooperative matrices of any size, in plain GLSL.
//
// A software adapter offers only 8x8x8 matrices and subgroups of 8. With this file in their place,
// it runs layer.comp with a real card's sizes. A "subgroup" is then a run of SUBGROUP_SIZE threads.

#define SUBGROUP (gl_LocalInvocationID.x / SUBGROUP_SIZE)
#define LANE (gl_LocalInvocationID.x % SUBGROUP_SIZE)

// Software would take minutes to compile the loops unrolled.
#define unroll dont_unroll

// A matrix of operands is only where it was loaded from, as it is used before the next barrier.
struct XMatrix {
    uint start;
    uint stride;
};
#define WMatrix XMatrix

// A thread holds every SUBGROUP_SIZE-th sum, counting along the rows.
const uint LANE_SUMS = M * N / SUBGROUP_SIZE;
struct SumMatrix {
    // GLSL cannot copy an array whose length is specialized. This holds 16 by 16 over 8 threads.
    int sums[32];
};

SumMatrix zero_sums() {
    SumMatrix matrix;
    [[dont_unroll]] for (uint index = 0; index < LANE_SUMS; index++) {
        matrix.sums[index] = 0;
    }
    return matrix;
}
#define ZERO_SUMS zero_sums()

// Vulkan wants a matrix's start and stride aligned to its row, up to 16 bytes. An access that is
// not is moved by a word, so that the product comes out wrong.
uint checked_start(uint start, uint stride, uint row_words) {
    uint alignment = min(row_words, 4);
    bool is_aligned = start % alignment == 0 && stride % alignment == 0;
    return is_aligned ? start : start + 1;
}

ivec4 bytes_of(uint word) {
    return (ivec4(word) << ivec4(24, 16, 8, 0)) >> 24;
}

int dot_words(uint a, uint b) {
    ivec4 products = bytes_of(a) * bytes_of(b);
    return products.x + products.y + products.z + products.w;
}

SumMatrix multiply_and_add(XMatrix left, WMatrix right, SumMatrix matrix) {
    [[dont_unroll]] for (uint index = 0; index < LANE_SUMS; index++) {
        uint number = index * SUBGROUP_SIZE + LANE;
        uint row = left.start + number / N * left.stride;
        uint column = right.start + number % N * right.stride;
        [[dont_unroll]] for (uint word = 0; word < K / 4; word++) {
            matrix.sums[index] += dot_words(staged[row + word], staged[column + word]);
        }
    }
    return matrix;
}

void store_sums(SumMatrix matrix, uint start, uint stride) {
    [[dont_unroll]] for (uint index = 0; index < LANE_SUMS; index++) {
        uint number = index * SUBGROUP_SIZE + LANE;
        staged[checked_start(start, stride, N) + number / N * stride + number % N] =
            uint(matrix.sums[index]);
    }
}

#define coopMatLoad(matrix, memory, start, stride, order) \
    matrix = XMatrix(checked_start(start, stride, K / 4), stride)
#define coopMatMulAdd multiply_and_add
#define coopMatStore(matrix, memory, start, stride, order) store_sums(matrix, start, stride)
