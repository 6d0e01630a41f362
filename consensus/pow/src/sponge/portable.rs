//! The `keccak` crate's permutation, for any CPU.

use keccak::{Backend, BackendClosure, Keccak, ParState1600};

use super::states::{Permutation, States};

pub(super) const PERMUTATION: Permutation = Permutation {
    name: "keccak-portable",
    permute: |states, used_lanes| Keccak::new().with_backend(Permute { states, used_lanes }),
};

/// The crate's back ends take different numbers of states at a time, such as two on AArch64.
struct Permute<'a> {
    states: &'a mut States,
    used_lanes: usize,
}

impl BackendClosure for Permute<'_> {
    fn call_once<B: Backend>(self) {
        if self.used_lanes == 1 {
            let mut state = self.states.lane(0);
            B::get_f1600()(&mut state);
            self.states.set_lane(0, &state);
            return;
        }
        let mut group = ParState1600::<B>::default();
        for first in (0..self.used_lanes).step_by(group.len()) {
            let lanes = first..self.used_lanes;
            for (lane, state) in lanes.clone().zip(group.iter_mut()) {
                *state = self.states.lane(lane);
            }
            B::get_par_f1600()(&mut group);
            for (lane, state) in lanes.zip(group.iter()) {
                self.states.set_lane(lane, state);
            }
        }
    }
}
