//! The FP8C proof of work and its CPU kernels.
//!
//! An [`Attempt`] pushes a row of small integers through the dense layers of an [`Epoch`] and
//! hashes what comes out. [`scalar`] states the function plainly; [`Epoch`] computes the same
//! digests quickly, and [`vectors`] holds any implementation to known answers.
//!
//! ```
//! use zpu_pow::{Attempt, Epoch, Profile, challenge, epoch_seed, scalar};
//!
//! let seed = epoch_seed(&[7; 32], &Profile::DEV);
//! let attempt = Attempt { challenge: challenge(b"a header"), nonce: 42 };
//! let digests = Epoch::shared(Profile::DEV, seed).digests(&[attempt]);
//! assert_eq!(digests, [scalar::Epoch::new(Profile::DEV, seed).digest(&attempt)]);
//! ```

mod buffer;
mod hashes;
mod kernel;
mod operand;
mod profile;
pub mod scalar;
pub mod sponge;
mod tuned;
pub mod vectors;
mod weights;

pub use hashes::{Attempt, challenge, epoch_seed};
pub use operand::{REQUANT_TABLE, operand, requant};
pub use profile::{LayerShape, Profile};
pub use tuned::Epoch;
pub use weights::layer_weights;
