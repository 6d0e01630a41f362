// The two ends of an attempt: its inputs, and its digest. One thread does one attempt.

struct Batch {
    challenge: array<u32, 8>,
    goal: array<u32, 8>,
    first_nonce: vec2<u32>,
    count: u32,
    // Whether the nonces are those of `listed`, and every row is to be reported.
    is_listed: u32,
}

struct Winners {
    count: atomic<u32>,
    // Nine words a winner: its row and its digest.
    records: array<u32>,
}

@group(0) @binding(0) var<storage, read> batch: Batch;
@group(0) @binding(1) var<storage, read> listed: array<vec2<u32>>;
// For `inputs` the first layer's operands, and for `digests` the last layer's sums.
@group(0) @binding(2) var<storage, read_write> rows: array<u32>;
@group(0) @binding(3) var<storage, read_write> winners: Winners;

// The sums of the last layer: a multiple of 16.
override outputs: u32;

// Little-endian words of "ZFX-attempt-v0.1", "ZFX-FP8C-X0-v0.1", and "ZFX-result-v0.1" after one
// byte of nothing.
const ID_TAG = vec4(0x2d58465au, 0x65747461u, 0x2d74706du, 0x312e3076u);
const INPUT_TAG = vec4(0x2d58465au, 0x43385046u, 0x2d30582du, 0x312e3076u);
const RESULT_TAG = vec4(0x58465a00u, 0x7365722du, 0x2d746c75u, 0x312e3076u);

// A tag, the challenge and a row's nonce, as little-endian words.
fn prefix(tag: vec4<u32>, row: u32) -> array<u32, 14> {
    let low = batch.first_nonce.x + row;
    var nonce = vec2(low, batch.first_nonce.y + u32(low < row));
    if batch.is_listed != 0u {
        nonce = listed[row];
    }
    let c = batch.challenge;
    return array(
        tag.x, tag.y, tag.z, tag.w,
        c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7],
        nonce.x, nonce.y,
    );
}

// The operand of each of a word's four bytes.
fn operands(word: u32) -> u32 {
    let sizes = (word & 0x0f0f0f0fu) + 0x01010101u;
    let negative = (word >> 4u) & 0x01010101u;
    // No size is zero, so negating one carries nothing into its neighbour.
    return (sizes ^ (negative * 0xffu)) + negative;
}

@compute @workgroup_size(32)
fn inputs(@builtin(global_invocation_id) thread: vec3<u32>) {
    let row = thread.x;
    if row == 0u {
        atomicStore(&winners.count, 0u);
    }
    // The attempt's id hashes 56 bytes, which leaves the length to a second block.
    var message = prefix(ID_TAG, row);
    var first: array<u32, 16>;
    for (var i = 0u; i < 14u; i++) {
        first[i] = swap_bytes(message[i]);
    }
    first[14] = 0x80000000u;
    var second: array<u32, 16>;
    second[15] = 56u * 8u;
    var id = sha_block(sha_block(SHA_START, first), second);

    // SHAKE256 of 48 bytes: one block of 17 lanes in, and part of one out.
    var lanes: array<vec2<u32>, 25>;
    lanes[0] = INPUT_TAG.xy;
    lanes[1] = INPUT_TAG.zw;
    for (var i = 0u; i < 4u; i++) {
        lanes[2u + i] = vec2(swap_bytes(id[2u * i]), swap_bytes(id[2u * i + 1u]));
    }
    lanes[6].x = 0x1fu;
    lanes[16].y = 0x80000000u;
    lanes = keccak(lanes);
    // Every profile has 64 inputs.
    for (var i = 0u; i < 8u; i++) {
        rows[row * 16u + 2u * i] = operands(lanes[i].x);
        rows[row * 16u + 2u * i + 1u] = operands(lanes[i].y);
    }
}

@compute @workgroup_size(32)
fn digests(@builtin(global_invocation_id) thread: vec3<u32>) {
    let row = thread.x;
    if row >= batch.count {
        return;
    }
    // The words run one byte ahead of the message: the prefix, the sums, then the padding.
    var head = prefix(RESULT_TAG, row);
    var state = SHA_START;
    var previous = head[0];
    for (var start = 0u; start <= outputs; start += 16u) {
        var block: array<u32, 16>;
        for (var i = 0u; i < 16u; i++) {
            let place = start + i + 1u;
            var next = select(0u, 0x80u, place == 14u + outputs);
            if place < 14u {
                next = head[place];
            } else if place < 14u + outputs {
                next = rows[row * outputs + place - 14u];
            }
            block[i] = swap_bytes((previous >> 8u) | (next << 24u));
            previous = next;
        }
        if start == outputs {
            block[15] = (55u + 4u * outputs) * 8u;
        }
        state = sha_block(state, block);
    }

    var below = false;
    for (var i = 0u; i < 8u; i++) {
        let goal = swap_bytes(batch.goal[7u - i]);
        below = state[7u - i] < goal || (state[7u - i] == goal && below);
    }
    if below || batch.is_listed != 0u {
        let record = atomicAdd(&winners.count, 1u) * 9u;
        winners.records[record] = row;
        for (var i = 0u; i < 8u; i++) {
            winners.records[record + 1u + i] = swap_bytes(state[i]);
        }
    }
}
