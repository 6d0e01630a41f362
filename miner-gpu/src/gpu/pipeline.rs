//! Declares what every GPU path does, and lays out the bytes that the host exchanges with its
//! kernels.

use zpu_pow::{LayerShape, Profile};

use super::encoding::{Encoding, Factors};
use crate::{
    engine::{Stage, stress::Stored},
    error::{Error, Result},
};

/// The batches that are in flight at once, each in a lane of its own. While one lane hashes or
/// waits for the host, the other multiplies.
pub(crate) const LANES: usize = 2;

/// The winners' buffer starts with a 32-bit count of the records that follow.
pub(crate) const COUNT_BYTES: usize = 4;

/// A record is a winner's 32-bit row and its digest.
pub(crate) const RECORD_BYTES: usize = 4 + 32;

/// The length of [`Batch::header`].
pub(crate) const HEADER_BYTES: usize = 80;

/// Attempts that are multiplied together.
pub(crate) struct Batch<'a> {
    pub challenge: &'a [u8; 32],
    pub nonces: Nonces<'a>,
}

pub(crate) enum Nonces<'a> {
    /// Consecutive nonces, of which the winners are reported.
    Search { first: u64, count: usize, target: &'a [u8; 32] },
    /// Any nonces, all of them reported.
    Listed(&'a [u64]),
}

impl Batch<'_> {
    pub(crate) fn len(&self) -> usize {
        match self.nonces {
            Nonces::Search { count, .. } => count,
            Nonces::Listed(nonces) => nonces.len(),
        }
    }

    /// What the kernels read: the challenge, the target, the first nonce, how many rows count,
    /// and whether the nonces are listed.
    pub(crate) fn header(&self) -> Vec<u8> {
        let mut header = Vec::with_capacity(HEADER_BYTES);
        header.extend(self.challenge);
        match self.nonces {
            Nonces::Search { first, target, .. } => {
                header.extend(target);
                header.extend(first.to_le_bytes());
            }
            // A list has no target and no first nonce.
            Nonces::Listed(_) => header.extend([0; 32 + 8]),
        }
        let is_listed = matches!(self.nonces, Nonces::Listed(_));
        header.extend((self.len() as u32).to_le_bytes());
        header.extend(u32::from(is_listed).to_le_bytes());
        header
    }
}

pub(crate) fn word_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The length of a winners' buffer with room for so many records.
pub(crate) fn winners_bytes(records: usize) -> usize {
    COUNT_BYTES + records * RECORD_BYTES
}

pub(crate) fn nonce_bytes(nonces: impl IntoIterator<Item = u64>) -> Vec<u8> {
    nonces.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// The length of the records that follow this count in a winners' buffer for `capacity` rows.
pub(crate) fn records_length(count: [u8; COUNT_BYTES], capacity: usize) -> Result<usize> {
    match u32::from_le_bytes(count) as usize {
        count if count <= capacity => Ok(count * RECORD_BYTES),
        count => Err(Error::Inexact(format!("the GPU counted {count} winners in {capacity} rows"))),
    }
}

/// What is known of a card whose lanes are streams that run side by side.
#[derive(Clone, Copy)]
pub(crate) struct Streams {
    pub multiprocessors: u32,
    /// Batches are best a multiple of this.
    pub rows_in_whole_waves: usize,
}

/// Asked whenever the device is idle: how many more times to run, if any.
pub(crate) type Repeats<'a> = &'a mut dyn FnMut() -> Option<u64>;

/// The numbers of rows that a batch is best a multiple of.
#[derive(Clone, Copy)]
pub(crate) struct BatchSteps {
    /// Every batch is padded to a multiple of this.
    pub granule: usize,
    /// A wave is the tiles that a card works on at once. A multiple of this many rows leaves no
    /// multiprocessor idle in a layer's last wave.
    pub whole_waves: usize,
}

impl BatchSteps {
    /// At most `rows`: in whole waves if there are enough rows, and else in whole granules.
    pub(crate) fn round_down(self, rows: usize) -> usize {
        let step = if rows >= self.whole_waves { self.whole_waves } else { self.granule };
        rows - rows % step
    }
}

/// One path on one device.
pub(crate) trait Pipeline {
    fn encoding(&self) -> Encoding;

    /// Batches are padded to a multiple of this.
    fn granule(&self) -> usize;

    /// `None` where the lanes take turns on one queue.
    fn streams(&self) -> Option<Streams> {
        None
    }

    /// Whether stress also runs it as mining will. That is for the paths whose kernels fetch ahead
    /// of their products, or whose lanes run side by side.
    fn needs_soak(&self) -> bool {
        self.streams().is_some()
    }

    /// The largest batch, a multiple of the granule.
    fn capacity(&self) -> usize;

    /// Takes an epoch's encoded weights. No lane may be busy.
    fn load(&mut self, profile: Profile, weights: &[Vec<u8>]) -> Result<()>;

    /// Starts a batch, of at most the capacity, on an idle lane.
    fn submit(&mut self, lane: usize, batch: &Batch) -> Result<()>;

    /// Waits for a lane's batch, and returns its records in any order.
    fn collect(&mut self, lane: usize) -> Result<Vec<u8>>;

    /// Multiplies the factors as a layer would, and returns all that the path can be made to store.
    /// The weights must be loaded again afterwards.
    fn product(&mut self, factors: &Factors, shape: LayerShape) -> Result<Vec<Stored>>;

    /// Runs such a product over and over, to be timed. The weights must be loaded again afterwards.
    fn repeat_layer(
        &mut self,
        _factors: &Factors,
        _shape: LayerShape,
        _next: Repeats,
    ) -> Result<()> {
        Err(Error::Usage("only CUDA and HIP paths can time a layer".into()))
    }

    /// Runs a batch one step at a time, and returns each step's stage and duration.
    fn time_steps(&mut self, batch: &Batch) -> Result<Vec<Stage>>;
}

/// The error for a batch that is started too early.
pub(crate) fn not_loaded() -> Error {
    Error::Device("a batch was started before any weights were loaded".into())
}
