//! The tables of the Keccak permutation, computed as FIPS 202 defines them.

/// How far the step ρ of FIPS 202 rotates each word.
pub(super) const ROTATIONS: [i32; 25] = {
    let mut rotations = [0; 25];
    let mut x = 1;
    let mut y = 0;
    let mut t = 0;
    while t < 24 {
        rotations[x + 5 * y] = (t + 1) * (t + 2) / 2 % 64;
        let next_y = (2 * x + 3 * y) % 5;
        x = y;
        y = next_y;
        t += 1;
    }
    rotations
};

/// What the step ι adds in each round: seven bits from the standard's shift register.
pub(super) const ROUND_CONSTANTS: [u64; 24] = {
    let mut constants = [0; 24];
    let mut register = 1_u8;
    let mut step = 0;
    while step < 24 * 7 {
        constants[step / 7] |= ((register & 1) as u64) << ((1 << (step % 7)) - 1);
        register = (register << 1) ^ (0x71 * (register >> 7));
        step += 1;
    }
    constants
};
