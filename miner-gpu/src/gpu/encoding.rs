//! Turns operands into the bytes that a device multiplies, which are int8 or one of two FP8
//! formats.

use zpu_pow::{Profile, REQUANT_TABLE, layer_weights, operand};

use crate::engine::stress::Case;

/// The two encoded matrices of one layer's product.
pub(crate) struct Factors {
    /// The layer's inputs, `[rows][inputs]`.
    pub x: Vec<u8>,
    /// Its weights, `[outputs][inputs]`.
    pub w: Vec<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    Int8,
    /// The OCP format: a sign, four exponent bits with bias 7, three fraction bits.
    E4m3,
    /// AMD's gfx942 format: the same fields with bias 8, and no negative zero.
    E4m3Fnuz,
}

impl Encoding {
    /// The byte for one of ±1..±16. Each has at most four significant bits, so FP8 is exact.
    pub(crate) fn encode(self, operand: i8) -> u8 {
        let bias = match self {
            Self::Int8 => return operand as u8,
            Self::E4m3 => 7,
            Self::E4m3Fnuz => 8,
        };
        let size = operand.unsigned_abs();
        let exponent = size.ilog2() as u8;
        // The fraction is the three bits that follow the leading one.
        let fraction = ((size << 3) >> exponent) & 7;
        let sign = u8::from(operand < 0);
        (sign << 7) | ((exponent + bias) << 3) | fraction
    }

    pub(crate) fn encode_all(self, operands: Vec<i8>) -> Vec<u8> {
        let bytes = operands.into_iter().map(|operand| operand as u8);
        if self == Self::Int8 {
            return bytes.collect();
        }
        let mut table = [0; 256];
        for value in (0..32).map(operand) {
            table[usize::from(value as u8)] = self.encode(value);
        }
        bytes.map(|byte| table[usize::from(byte)]).collect()
    }

    pub(crate) fn factors_of(self, case: &Case) -> Factors {
        Factors { x: self.encode_all(case.x.clone()), w: self.encode_all(case.w.clone()) }
    }

    /// The operand that the low five bits of a hash's byte select.
    pub(crate) fn input_codes(self) -> Vec<u8> {
        self.encode_all((0..32).map(operand).collect())
    }

    /// The operand that a byte of a sum becomes.
    pub(crate) fn requant_table(self) -> Vec<u8> {
        self.encode_all(REQUANT_TABLE.into())
    }

    /// An epoch's layers, each `[outputs][inputs]`.
    pub(crate) fn weights(self, profile: Profile, seed: [u8; 32]) -> Vec<Vec<u8>> {
        let layers = 0..profile.layers().len();
        layers.map(|layer| self.encode_all(layer_weights(profile, seed, layer))).collect()
    }

    /// What hardware makes of a byte, from the formats' definitions.
    #[cfg(test)]
    pub(crate) fn decode(self, byte: u8) -> f32 {
        let bias = match (self, byte) {
            (Self::Int8, _) => return f32::from(byte as i8),
            (Self::E4m3, 0x7f | 0xff) | (Self::E4m3Fnuz, 0x80) => return f32::NAN,
            (Self::E4m3, _) => 7,
            (Self::E4m3Fnuz, _) => 8,
        };
        let exponent = i32::from(byte >> 3 & 15);
        let fraction = f32::from(byte & 7) / 8.0;
        let size = match exponent {
            0 => fraction * 2f32.powi(1 - bias),
            _ => (1.0 + fraction) * 2f32.powi(exponent - bias),
        };
        if byte & 0x80 == 0 { size } else { -size }
    }
}

#[cfg(test)]
mod tests {
    use super::Encoding::*;

    #[test]
    fn all_32_operands_are_exact_in_every_encoding() {
        for encoding in [Int8, E4m3, E4m3Fnuz] {
            let decoded: Vec<f32> =
                encoding.input_codes().iter().map(|&code| encoding.decode(code)).collect();
            let operands: Vec<f32> =
                (1..=16i8).chain((1..=16).map(|size| -size)).map(f32::from).collect();
            assert_eq!(decoded, operands, "{encoding:?}");
        }
    }

    #[test]
    fn the_decoder_has_each_formats_published_limits() {
        assert_eq!(
            [0x7e, 0x08, 0x01].map(|byte| E4m3.decode(byte)),
            [448.0, 1.0 / 64.0, 1.0 / 512.0]
        );
        assert_eq!(
            [0x7f, 0x08, 0x01].map(|byte| E4m3Fnuz.decode(byte)),
            [240.0, 1.0 / 128.0, 1.0 / 1024.0]
        );
    }
}
