// SHA-256 and Keccak-f[1600]. WGSL has no 64-bit integers, so a lane is a low and a high word.

const SHA_START = array<u32, 8>(
    0x6a09e667u, 0xbb67ae85u, 0x3c6ef372u, 0xa54ff53au,
    0x510e527fu, 0x9b05688cu, 0x1f83d9abu, 0x5be0cd19u,
);

var<private> sha_rounds: array<u32, 64> = array<u32, 64>(
    0x428a2f98u, 0x71374491u, 0xb5c0fbcfu, 0xe9b5dba5u, 0x3956c25bu, 0x59f111f1u, 0x923f82a4u,
    0xab1c5ed5u, 0xd807aa98u, 0x12835b01u, 0x243185beu, 0x550c7dc3u, 0x72be5d74u, 0x80deb1feu,
    0x9bdc06a7u, 0xc19bf174u, 0xe49b69c1u, 0xefbe4786u, 0x0fc19dc6u, 0x240ca1ccu, 0x2de92c6fu,
    0x4a7484aau, 0x5cb0a9dcu, 0x76f988dau, 0x983e5152u, 0xa831c66du, 0xb00327c8u, 0xbf597fc7u,
    0xc6e00bf3u, 0xd5a79147u, 0x06ca6351u, 0x14292967u, 0x27b70a85u, 0x2e1b2138u, 0x4d2c6dfcu,
    0x53380d13u, 0x650a7354u, 0x766a0abbu, 0x81c2c92eu, 0x92722c85u, 0xa2bfe8a1u, 0xa81a664bu,
    0xc24b8b70u, 0xc76c51a3u, 0xd192e819u, 0xd6990624u, 0xf40e3585u, 0x106aa070u, 0x19a4c116u,
    0x1e376c08u, 0x2748774cu, 0x34b0bcb5u, 0x391c0cb3u, 0x4ed8aa4au, 0x5b9cca4fu, 0x682e6ff3u,
    0x748f82eeu, 0x78a5636fu, 0x84c87814u, 0x8cc70208u, 0x90befffau, 0xa4506cebu, 0xbef9a3f7u,
    0xc67178f2u,
);

// For each lane after the rho and pi steps: the lane that it comes from, and its rotation.
var<private> sources: array<u32, 25> = array<u32, 25>(
    0u, 6u, 12u, 18u, 24u, 3u, 9u, 10u, 16u, 22u, 1u, 7u, 13u,
    19u, 20u, 4u, 5u, 11u, 17u, 23u, 2u, 8u, 14u, 15u, 21u,
);
var<private> turns: array<u32, 25> = array<u32, 25>(
    0u, 44u, 43u, 21u, 14u, 28u, 20u, 3u, 45u, 61u, 1u, 6u, 25u,
    8u, 18u, 27u, 36u, 10u, 15u, 56u, 62u, 55u, 39u, 41u, 2u,
);

fn swap_bytes(word: u32) -> u32 {
    return (word << 24u) | ((word & 0xff00u) << 8u) | ((word >> 8u) & 0xff00u) | (word >> 24u);
}

fn turn_right(word: u32, bits: u32) -> u32 {
    return (word >> bits) | (word << (32u - bits));
}

// The state after sixteen more big-endian words.
fn sha_block(state: array<u32, 8>, block: array<u32, 16>) -> array<u32, 8> {
    var w = block;
    var v = state;
    for (var i = 0u; i < 64u; i++) {
        let word = w[i % 16u];
        let big_e = turn_right(v[4], 6u) ^ turn_right(v[4], 11u) ^ turn_right(v[4], 25u);
        let big_a = turn_right(v[0], 2u) ^ turn_right(v[0], 13u) ^ turn_right(v[0], 22u);
        let mixed = v[7] + big_e + (v[6] ^ (v[4] & (v[5] ^ v[6]))) + sha_rounds[i] + word;
        let majority = (v[0] & v[1]) | (v[2] & (v[0] | v[1]));
        v = array(mixed + big_a + majority, v[0], v[1], v[2], v[3] + mixed, v[4], v[5], v[6]);
        let p = w[(i + 1u) % 16u];
        let q = w[(i + 14u) % 16u];
        let small_p = turn_right(p, 7u) ^ turn_right(p, 18u) ^ (p >> 3u);
        let small_q = turn_right(q, 17u) ^ turn_right(q, 19u) ^ (q >> 10u);
        w[i % 16u] = word + small_p + w[(i + 9u) % 16u] + small_q;
    }
    var after = state;
    for (var i = 0u; i < 8u; i++) {
        after[i] += v[i];
    }
    return after;
}

fn turn_left(lane: vec2<u32>, bits: u32) -> vec2<u32> {
    let halves = select(lane, lane.yx, bits >= 32u);
    let rest = vec2(bits % 32u);
    // Two shifts, since one by 32 would shift by nothing.
    return (halves << rest) | ((halves.yx >> vec2(1u)) >> (vec2(31u) - rest));
}

fn keccak(lanes: array<vec2<u32>, 25>) -> array<vec2<u32>, 25> {
    var a = lanes;
    var b: array<vec2<u32>, 25>;
    var parity: array<vec2<u32>, 5>;
    // The shift register that the round constants come from.
    var bits = 1u;
    for (var turn = 0u; turn < 24u; turn++) {
        for (var x = 0u; x < 5u; x++) {
            parity[x] = a[x] ^ a[x + 5u] ^ a[x + 10u] ^ a[x + 15u] ^ a[x + 20u];
        }
        for (var i = 0u; i < 25u; i++) {
            let source = sources[i];
            let theta = parity[(source + 4u) % 5u] ^ turn_left(parity[(source + 1u) % 5u], 1u);
            b[i] = turn_left(a[source] ^ theta, turns[i]);
        }
        for (var i = 0u; i < 25u; i++) {
            let line = i - i % 5u;
            a[i] = b[i] ^ (~b[line + (i + 1u) % 5u] & b[line + (i + 2u) % 5u]);
        }
        for (var j = 0u; j < 7u; j++) {
            a[0] ^= turn_left(vec2(bits & 1u, 0u), (1u << j) - 1u);
            bits = (bits << 1u) ^ ((bits >> 7u) * 0x171u);
        }
    }
    return a;
}
