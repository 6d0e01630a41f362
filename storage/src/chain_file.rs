//! Chain files: `ZPUBLKS1`, the genesis hash, then blocks from height 1, each after its length.

use std::io::{self, BufRead, Read, Write};

use zpu_consensus::{Block, Hash, Header, RuleError, encode};

const MAGIC: &[u8; 8] = b"ZPUBLKS1";

/// Why a chain file cannot be read on.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It does not start like one.
    #[error("it is not a chain file: it does not start with ZPUBLKS1 and a genesis hash")]
    Magic,
    /// It is of another chain.
    #[error("it is of the chain with genesis {found}, and this chain's genesis is {expected}")]
    OtherChain {
        /// The file's genesis hash.
        found: Hash,
        /// Ours.
        expected: Hash,
    },
    /// The next block is cut short, too long, or not a block.
    #[error(transparent)]
    Block(#[from] RuleError),
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads the blocks of a chain file, one at a time.
pub struct Reader<R>(R);

impl<R: BufRead> Reader<R> {
    /// Reads the file's start, and checks that it is of this chain.
    pub fn new(source: R, genesis: &Hash) -> Result<Self, ReadError> {
        let mut reader = Self(source);
        let start = reader.read_up_to(MAGIC.len() + size_of::<Hash>())?;
        let after_magic = start.strip_prefix(MAGIC).ok_or(ReadError::Magic)?;
        let found = Hash(after_magic.try_into().map_err(|_| ReadError::Magic)?);
        if found != *genesis {
            return Err(ReadError::OtherChain { found, expected: *genesis });
        }
        Ok(reader)
    }

    /// The next block, or `None` at the end.
    pub fn next_block(&mut self) -> Result<Option<Block>, ReadError> {
        let malformed = |reason: &str| RuleError::Malformed { reason: reason.into() };
        let cut_short = || malformed("the file ends inside the block");
        if self.0.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let length_bytes =
            self.read_up_to(size_of::<u32>())?.try_into().map_err(|_| cut_short())?;
        let length = u32::from_le_bytes(length_bytes) as usize;
        if length > Block::MAX_SIZE {
            return Err(malformed("its length is above that of any block").into());
        }
        let bytes = self.read_up_to(length)?;
        if bytes.len() < length {
            return Err(cut_short().into());
        }
        let version = Header::encoded_version(&bytes).unwrap_or(0);
        match Block::decode(&bytes) {
            Ok(block) => Ok(Some(block)),
            Err(_) if version > Header::FIRST_VERSION => {
                let reason =
                    format!("it has version {version}, and is damaged or of a later release");
                Err(malformed(&reason).into())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Gives fewer bytes only at the end of the file.
    fn read_up_to(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        (&mut self.0).take(length as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// Writes the start of a chain file.
pub fn write_start(sink: &mut impl Write, genesis: &Hash) -> io::Result<()> {
    sink.write_all(MAGIC)?;
    sink.write_all(&genesis.0)
}

/// Appends the next block.
pub fn write_block(sink: &mut impl Write, block: &Block) -> io::Result<()> {
    let bytes = encode(block);
    sink.write_all(&(bytes.len() as u32).to_le_bytes())?;
    sink.write_all(&bytes)
}
