//! What a database may use of the machine.

const MIB: usize = 1 << 20;

/// The memory and the files of a database. None of it grows with the chain.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// Bytes of rows, indexes and filters that are kept for readers. The spare shares them.
    pub cache: usize,
    /// Bytes of writes that are held between two flushes, for all columns together.
    pub write_buffers: usize,
    /// Files that are held open at once.
    pub open_files: usize,
    /// Whether it must outlast its process.
    pub lifetime: Lifetime,
}

/// How long a database is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Its commits survive a crash.
    Lasting,
    /// It is deleted after use. It keeps no log and reserves no room ahead, and so needs less disk.
    Temporary,
}

impl Default for Resources {
    fn default() -> Self {
        Self {
            cache: 64 * MIB,
            write_buffers: 96 * MIB,
            open_files: 96,
            lifetime: Lifetime::Lasting,
        }
    }
}
