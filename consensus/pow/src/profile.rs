//! The sizes of the layers.

use serde::{Deserialize, Serialize};

/// The sizes and shifts of one variant of the function, with the worker protocol's field names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Profile {
    /// Hashed into the epoch seed, so that profiles share no weights.
    pub id: u32,
    /// Inputs of the first layer.
    pub d_in: u32,
    /// Width between layers.
    pub hidden: u32,
    /// Number of square layers between the first and the last.
    pub n_hidden: u32,
    /// Outputs of the last layer.
    pub d_out: u32,
    /// Requantization shift after the first layer.
    pub shift_in: u32,
    /// Requantization shift after each square layer.
    pub shift_hidden: u32,
}

/// One dense layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LayerShape {
    /// Length of the row that enters, and of each row of weights.
    pub inputs: usize,
    /// Number of sums, and of rows of weights.
    pub outputs: usize,
    /// The requantization shift, or `None` for the last layer, whose sums are hashed whole.
    pub shift: Option<u32>,
}

const KNOWN: [(&str, Profile); 2] = [("v01", Profile::V01), ("dev", Profile::DEV)];

impl Profile {
    /// The production profile: 52 MB of weights.
    pub const V01: Self = Self {
        id: 1,
        d_in: 64,
        hidden: 4096,
        n_hidden: 3,
        d_out: 256,
        shift_in: 0,
        shift_hidden: 2,
    };

    /// A small profile for development networks and tests.
    pub const DEV: Self =
        Self { id: 2, d_in: 64, hidden: 256, n_hidden: 3, d_out: 64, shift_in: 0, shift_hidden: 0 };

    /// The known profile with this id.
    pub fn from_id(id: u32) -> Option<Self> {
        KNOWN.iter().find(|(_, profile)| profile.id == id).map(|&(_, profile)| profile)
    }

    /// The known profile called `v01` or `dev`.
    pub fn from_name(name: &str) -> Option<Self> {
        KNOWN.iter().find(|(known, _)| *known == name).map(|&(_, profile)| profile)
    }

    /// `v01`, `dev`, or `unknown` for any other sizes.
    pub fn name(&self) -> &'static str {
        KNOWN.iter().find(|(_, profile)| profile == self).map_or("unknown", |&(name, _)| name)
    }

    /// Whether every field is that of [`Profile::V01`] or of [`Profile::DEV`].
    ///
    /// Check this on a profile that came from outside before building anything from it.
    pub fn is_known(&self) -> bool {
        Self::from_id(self.id) == Some(*self)
    }

    /// The layers, first to last.
    pub fn layers(&self) -> impl ExactSizeIterator<Item = LayerShape> + use<> {
        let profile = *self;
        let hidden = profile.hidden as usize;
        let last = profile.n_hidden as usize + 1;
        (0..last + 1).map(move |layer| {
            if layer == 0 {
                let inputs = profile.d_in as usize;
                LayerShape { inputs, outputs: hidden, shift: Some(profile.shift_in) }
            } else if layer < last {
                LayerShape { inputs: hidden, outputs: hidden, shift: Some(profile.shift_hidden) }
            } else {
                LayerShape { inputs: hidden, outputs: profile.d_out as usize, shift: None }
            }
        })
    }

    /// Multiply-accumulates in one attempt, which is also the number of weights.
    pub fn macs_per_attempt(&self) -> u64 {
        self.layers().map(|layer| layer.inputs as u64 * layer.outputs as u64).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macs_follow_from_the_shapes() {
        assert_eq!(Profile::V01.macs_per_attempt(), 51_642_368);
        assert_eq!(Profile::DEV.macs_per_attempt(), 229_376);
    }

    #[test]
    fn a_known_id_with_other_sizes_is_unknown() {
        for profile in [Profile::V01, Profile::DEV] {
            assert!(profile.is_known());
            assert_eq!(Profile::from_name(profile.name()), Some(profile));
            assert!(!Profile { hidden: 512, ..profile }.is_known());
        }
        assert_eq!(Profile::from_id(3), None);
    }

    #[test]
    fn json_has_the_worker_protocols_fields() {
        assert_eq!(
            serde_json::to_string(&Profile::DEV).unwrap(),
            r#"{"id":2,"d_in":64,"hidden":256,"n_hidden":3,"d_out":64,"shift_in":0,"shift_hidden":0}"#
        );
    }
}
