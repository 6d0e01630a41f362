// One layer: x[rows][inputs] times w[outputs][inputs], with four operands to a word.
//
// A workgroup takes 32 rows by 64 outputs, 64 inputs at a time. Each of its threads keeps 4 by 8
// sums.

struct Layer {
    outputs: u32,
    // The length of a row of `x` or `w`, in vectors of 16 operands.
    depth: u32,
    shift: u32,
    // Whether `out` takes the sums themselves, instead of a byte for each.
    keep_sums: u32,
}

@group(0) @binding(0) var<uniform> layer: Layer;
@group(0) @binding(1) var<storage, read> x: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read> w: array<vec4<u32>>;
@group(0) @binding(3) var<storage, read> table: array<u32, 256>;
@group(0) @binding(4) var<storage, read_write> out: array<u32>;

// Word `k` of four neighbouring rows is one vector: `[k][row / 4]`.
var<workgroup> x_tile: array<vec4<u32>, 128>;
var<workgroup> w_tile: array<vec4<u32>, 256>;

// For Metal, naga declares a variable named after each operand of each `dot4I8Packed`. Using one
// operand twice in a scope would declare it twice, so the call has a scope of its own.
fn dot_words(a: u32, b: u32) -> i32 {
    return dot4I8Packed(a, b);
}

fn dots(a: u32, b: vec4<u32>) -> vec4<i32> {
    return vec4(dot_words(a, b.x), dot_words(a, b.y), dot_words(a, b.z), dot_words(a, b.w));
}

// Writes four neighbouring sums of one row.
fn emit(place: u32, sums: vec4<i32>) {
    let bits = bitcast<vec4<u32>>(sums);
    if layer.keep_sums != 0u {
        out[place] = bits.x;
        out[place + 1u] = bits.y;
        out[place + 2u] = bits.z;
        out[place + 3u] = bits.w;
    } else {
        let byte = (bits >> vec4(layer.shift)) & vec4(255u);
        out[place / 4u] = table[byte.x] | (table[byte.y] << 8u) | (table[byte.z] << 16u)
            | (table[byte.w] << 24u);
    }
}

@compute @workgroup_size(8, 8)
fn main(
    @builtin(workgroup_id) tile: vec3<u32>,
    @builtin(local_invocation_id) thread: vec3<u32>,
    @builtin(local_invocation_index) index: u32,
) {
    let depth = layer.depth;
    // Each thread fetches one of the step's four vectors, for four neighbouring rows.
    let part = index % 4u;
    let four = index / 4u;
    var left0 = vec4(0);
    var left1 = vec4(0);
    var left2 = vec4(0);
    var left3 = vec4(0);
    var right0 = vec4(0);
    var right1 = vec4(0);
    var right2 = vec4(0);
    var right3 = vec4(0);
    for (var step = 0u; step < depth; step += 4u) {
        {
            let at = (tile.x * 64u + four * 4u) * depth + step + part;
            let a = w[at];
            let b = w[at + depth];
            let c = w[at + 2u * depth];
            let d = w[at + 3u * depth];
            let slot = part * 64u + four;
            w_tile[slot] = vec4(a.x, b.x, c.x, d.x);
            w_tile[slot + 16u] = vec4(a.y, b.y, c.y, d.y);
            w_tile[slot + 32u] = vec4(a.z, b.z, c.z, d.z);
            w_tile[slot + 48u] = vec4(a.w, b.w, c.w, d.w);
        }
        if four < 8u {
            let at = (tile.y * 32u + four * 4u) * depth + step + part;
            let a = x[at];
            let b = x[at + depth];
            let c = x[at + 2u * depth];
            let d = x[at + 3u * depth];
            let slot = part * 32u + four;
            x_tile[slot] = vec4(a.x, b.x, c.x, d.x);
            x_tile[slot + 8u] = vec4(a.y, b.y, c.y, d.y);
            x_tile[slot + 16u] = vec4(a.z, b.z, c.z, d.z);
            x_tile[slot + 24u] = vec4(a.w, b.w, c.w, d.w);
        }
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) {
            let rows = x_tile[k * 8u + thread.y];
            let left = w_tile[k * 16u + thread.x];
            let right = w_tile[k * 16u + 8u + thread.x];
            left0 += dots(rows.x, left);
            left1 += dots(rows.y, left);
            left2 += dots(rows.z, left);
            left3 += dots(rows.w, left);
            right0 += dots(rows.x, right);
            right1 += dots(rows.y, right);
            right2 += dots(rows.z, right);
            right3 += dots(rows.w, right);
        }
        workgroupBarrier();
    }
    let stride = layer.outputs;
    let place = (tile.y * 32u + thread.y * 4u) * stride + tile.x * 64u + thread.x * 4u;
    emit(place, left0);
    emit(place + stride, left1);
    emit(place + 2u * stride, left2);
    emit(place + 3u * stride, left3);
    emit(place + 32u, right0);
    emit(place + 32u + stride, right1);
    emit(place + 32u + 2u * stride, right2);
    emit(place + 32u + 3u * stride, right3);
}
