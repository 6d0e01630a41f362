//! Carries out the instructions that each thread does alone, on its own registers.

use std::cmp::Ordering;

/// A register's value in each thread of a warp. Bits above an instruction's width are ignored by
/// whatever reads them.
pub(crate) type Lanes = [u64; 32];

/// An instruction's type, such as `s32`.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub bits: u32,
    signed: bool,
}

impl Kind {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let bits = match name {
            "pred" => 1,
            "f32x2" => 64,
            _ => name.strip_prefix(['b', 'u', 's', 'f'])?.parse().ok()?,
        };
        Some(Self { bits, signed: name.starts_with('s') })
    }

    /// A value of this type, widened to 64 bits.
    pub(crate) fn extend(self, value: u64) -> u64 {
        let unused = 64 - self.bits;
        let at_top = value << unused;
        if self.signed { (at_top as i64 >> unused) as u64 } else { at_top >> unused }
    }

    /// The number that a value of this type stands for.
    fn number(self, value: u64) -> i128 {
        let wide = self.extend(value);
        if self.signed { (wide as i64).into() } else { wide.into() }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Arithmetic {
    Move,
    /// Converts to an integer of this type.
    Convert(Kind),
    FloatToInteger,
    AddFloats,
    Add,
    Subtract,
    Negate,
    /// Both `mul.lo` and `mul.wide`. It keeps the whole product, since whatever reads the result
    /// ignores the bits above its own width.
    Multiply,
    MultiplyAdd,
    Divide,
    Remainder,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRight,
    FunnelLeft,
    FunnelRight,
    ExtractBits,
    PermuteBytes,
    Compare(Comparison),
    Select,
}

/// The comparison of a `setp`.
#[derive(Clone, Copy)]
pub(crate) enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
}

impl Comparison {
    fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "lt" => Self::Less,
            "le" => Self::LessOrEqual,
            "eq" => Self::Equal,
            "ne" => Self::NotEqual,
            "ge" => Self::GreaterOrEqual,
            "gt" => Self::Greater,
            _ => return None,
        })
    }

    fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::GreaterOrEqual => ordering.is_ge(),
            Self::Greater => ordering.is_gt(),
        }
    }
}

fn float(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// Adds the floats in both halves of two registers, as `add.f32x2` does. It serves `add.f32` too,
/// whose result's upper half is never read.
fn add_floats(a: u64, b: u64) -> u64 {
    let half = |shift: u32| u64::from((float(a >> shift) + float(b >> shift)).to_bits()) << shift;
    half(0) | half(32)
}

/// Two 32-bit words as one of 64 bits.
fn joined(low: u64, high: u64) -> u64 {
    (high << 32) | (low & 0xffff_ffff)
}

/// Each hex digit of the selector picks one of eight bytes with its low three bits. If its top bit
/// is set, the result is that byte's sign, repeated eight times.
fn permute_bytes(low: u64, high: u64, selector: u64) -> u64 {
    let bytes = joined(low, high).to_le_bytes();
    let pick = |digit: u64| {
        let byte = bytes[(digit & 7) as usize];
        if digit & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    };
    u32::from_le_bytes([0, 4, 8, 12].map(|shift| pick(selector >> shift))).into()
}

fn extract_bits(kind: Kind, value: u64, start: u64, length: u64) -> u64 {
    let shifted = (kind.number(value) >> (start & 255).min(64)) as u64;
    match (length & 255).min(64) as u32 {
        0 => 0,
        bits => Kind { bits, ..kind }.extend(shifted),
    }
}

impl Arithmetic {
    pub(crate) fn parse(parts: &[&str]) -> Option<Self> {
        Some(match *parts {
            ["mov", _] | ["cvta", "global", _] | ["ld", "param", _] => Self::Move,
            ["cvt", "rzi", "s32", "f32"] => Self::FloatToInteger,
            ["add", "rn", "f32" | "f32x2"] => Self::AddFloats,
            // No other instruction on floats is emulated.
            _ if parts.iter().any(|part| part.starts_with('f')) => return None,
            ["cvt", to, _] => Self::Convert(Kind::parse(to)?),
            ["add", _] => Self::Add,
            ["sub", _] => Self::Subtract,
            ["neg", _] => Self::Negate,
            ["mul", "lo" | "wide", _] => Self::Multiply,
            ["mad", "lo" | "wide", _] => Self::MultiplyAdd,
            ["div", _] => Self::Divide,
            ["rem", _] => Self::Remainder,
            ["min", _] => Self::Minimum,
            ["max", _] => Self::Maximum,
            ["and", _] => Self::And,
            ["or", _] => Self::Or,
            ["xor", _] => Self::Xor,
            ["not", _] => Self::Not,
            ["shl", _] => Self::ShiftLeft,
            ["shr", _] => Self::ShiftRight,
            ["shf", "l", "wrap", "b32"] => Self::FunnelLeft,
            ["shf", "r", "wrap", "b32"] => Self::FunnelRight,
            ["bfe", _] => Self::ExtractBits,
            ["prmt", "b32"] => Self::PermuteBytes,
            ["setp", comparison, _] => Self::Compare(Comparison::parse(comparison)?),
            ["selp", _] => Self::Select,
            _ => return None,
        })
    }

    /// The result in every lane. Sources that it does not have are not read.
    pub(crate) fn apply(self, kind: Kind, sources: [&Lanes; 3]) -> Lanes {
        let [a, b, c] = sources;
        /// Each use becomes a loop of its own, which the compiler can vectorise.
        macro_rules! each {
            (|$a:pat, $b:pat, $c:pat_param| $result:expr) => {
                std::array::from_fn(|lane| {
                    let $a = a[lane];
                    let $b = b[lane];
                    let $c = c[lane];
                    $result
                })
            };
        }
        let wide = |value| kind.extend(value);
        let number = |value| kind.number(value);
        match self {
            Self::Move => *a,
            Self::Convert(to) => each!(|a, _, _| to.extend(wide(a))),
            Self::FloatToInteger => each!(|a, _, _| float(a) as i32 as u64),
            Self::AddFloats => each!(|a, b, _| add_floats(a, b)),
            Self::Add => each!(|a, b, _| a.wrapping_add(b)),
            Self::Subtract => each!(|a, b, _| a.wrapping_sub(b)),
            Self::Negate => each!(|a, _, _| a.wrapping_neg()),
            Self::Multiply => each!(|a, b, _| wide(a).wrapping_mul(wide(b))),
            Self::MultiplyAdd => each!(|a, b, c| wide(a).wrapping_mul(wide(b)).wrapping_add(c)),
            // A card gives some value for a division by zero, and does not stop.
            Self::Divide => each!(|a, b, _| number(a).checked_div(number(b)).unwrap_or(-1) as u64),
            Self::Remainder => {
                each!(|a, b, _| number(a).checked_rem(number(b)).unwrap_or(-1) as u64)
            }
            Self::Minimum => each!(|a, b, _| number(a).min(number(b)) as u64),
            Self::Maximum => each!(|a, b, _| number(a).max(number(b)) as u64),
            Self::And => each!(|a, b, _| a & b),
            Self::Or => each!(|a, b, _| a | b),
            Self::Xor => each!(|a, b, _| a ^ b),
            Self::Not => each!(|a, _, _| !a),
            Self::ShiftLeft => each!(|a, b, _| a.unbounded_shl(b as u32)),
            Self::ShiftRight => each!(|a, b, _| (number(a) >> (b as u32).min(64)) as u64),
            Self::FunnelLeft => each!(|a, b, c| (joined(a, b) << (c & 31)) >> 32),
            Self::FunnelRight => each!(|a, b, c| joined(a, b) >> (c & 31)),
            Self::ExtractBits => each!(|a, b, c| extract_bits(kind, a, b, c)),
            Self::PermuteBytes => each!(|a, b, c| permute_bytes(a, b, c)),
            Self::Compare(comparison) => {
                each!(|a, b, _| comparison.holds(number(a).cmp(&number(b))).into())
            }
            Self::Select => each!(|a, b, c| if c & 1 == 1 { a } else { b }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_widths_and_long_shifts_follow_the_manual() {
        for (opcode, sources, due) in [
            ("shr.s32", [0x8000_0000, 40, 0], 0xffff_ffff_u32),
            ("shr.u32", [0xffff_ffff_8000_0000, 31, 0], 1),
            ("shl.b32", [1, 32, 0], 0),
            ("div.s32", [-7i32 as u32 as u64, 2, 0], -3i32 as u32),
            ("bfe.s32", [0x0f00, 8, 4], 0xffff_ffff),
            ("bfe.u32", [0xf000_0000, 28, 8], 15),
            ("prmt.b32", [0x4433_8211, 0x8877_6655, 0x7940], 0x88ff_5511),
            ("shf.l.wrap.b32", [0x8000_0000, 1, 33], 3),
            ("setp.lt.s32", [0xffff_ffff, 0, 0], 1),
            ("setp.lt.u32", [0xffff_ffff, 0, 0], 0),
            ("cvt.s32.s8", [0x180, 0, 0], 0xffff_ff80),
            ("cvt.rzi.s32.f32", [(-2.5f32).to_bits().into(), 0, 0], -2i32 as u32),
        ] {
            let parts: Vec<_> = opcode.split('.').collect();
            let kind = Kind::parse(parts[parts.len() - 1]).unwrap();
            let sources = sources.map(|value| [value; 32]);
            let result = Arithmetic::parse(&parts).unwrap().apply(kind, sources.each_ref());
            assert_eq!(result[0] as u32, due, "{opcode}");
        }
        assert!(Arithmetic::parse(&["mul", "hi", "u32"]).is_none());
        assert!(Arithmetic::parse(&["add", "f32"]).is_none());
    }
}
