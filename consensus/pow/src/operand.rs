//! The 32 operand values, and how a sum becomes one again.

/// Maps a byte to one of ±1..±16: its low four bits give the size, the next bit the sign.
#[inline]
pub const fn operand(byte: u8) -> i8 {
    let size = (byte & 15) as i8 + 1;
    if byte & 16 == 0 { size } else { -size }
}

/// Turns a layer's sum into an operand of the next, from the eight bits above the lowest `shift`.
///
/// `shift` must be under 32.
#[inline]
pub const fn requant(sum: i32, shift: u32) -> i8 {
    REQUANT_TABLE[(sum >> shift) as u8 as usize]
}

/// `operand(AES_SBOX[byte] >> 3)` for every byte.
pub const REQUANT_TABLE: [i8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = operand(aes_sbox(byte as u8) >> 3);
        byte += 1;
    }
    table
};

/// The substitution of FIPS 197: the inverse in GF(2^8), then an affine map.
const fn aes_sbox(byte: u8) -> u8 {
    // The inverse is byte^254, and 254 = 2 + 4 + ... + 128.
    let mut inverse = 1;
    let mut square = byte;
    let mut step = 0;
    while step < 7 {
        square = field_product(square, square);
        inverse = field_product(inverse, square);
        step += 1;
    }
    inverse
        ^ inverse.rotate_left(1)
        ^ inverse.rotate_left(2)
        ^ inverse.rotate_left(3)
        ^ inverse.rotate_left(4)
        ^ 0x63
}

/// Multiplies modulo x^8 + x^4 + x^3 + x + 1.
const fn field_product(mut a: u8, mut b: u8) -> u8 {
    let mut product = 0;
    while b != 0 {
        product ^= a * (b & 1);
        a = (a << 1) ^ (0x1b * (a >> 7));
        b >>= 1;
    }
    product
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sbox_is_the_standard_one() {
        assert_eq!([0x00, 0x01, 0x53, 0xff].map(aes_sbox), [0x63, 0x7c, 0xed, 0x16]);
    }

    #[test]
    fn requantization_gives_every_operand_equally_often() {
        for value in (-16..=16).filter(|&value| value != 0) {
            assert_eq!(REQUANT_TABLE.iter().filter(|&&entry| entry == value).count(), 8);
        }
    }
}
