//! How a layer is divided among workgroups, subgroups and matrices, given what a device offers.
//!
//! `layer.comp` divides by these sizes without checking. A [`Tiling`] exists only if every one of
//! those divisions is exact and the workgroup fits the device.

use std::{cmp::Reverse, fmt};

/// The inputs that the shader takes in a step.
const STEP: u32 = 64;

/// The outputs that a subgroup writes at a time.
const STRIP_OUTPUTS: u32 = 32;

/// The padding of each row in shared memory.
const PADDING_BYTES: u32 = 16;

/// The requantization table, a word for each entry.
const TABLE_BYTES: u32 = 256 * 4;

/// A product that the device can do: `m` by `k` bytes, times `k` by `n`, into 32-bit sums.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct MatrixSize {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

impl fmt::Display for MatrixSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.m, self.n, self.k)
    }
}

/// What a device offers to the shader.
#[derive(Debug, Clone)]
pub(super) struct Capabilities {
    pub matrices: Vec<MatrixSize>,
    /// The driver's own choice first.
    pub subgroup_sizes: Vec<u32>,
    /// The limits of one workgroup.
    pub shared_bytes: u32,
    pub threads: u32,
    pub subgroups: u32,
}

/// What a workgroup takes, and the part of it that each subgroup keeps the sums of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tile {
    pub rows: u32,
    pub outputs: u32,
    part_rows: u32,
    part_outputs: u32,
}

/// It divides every layer of every profile.
const SMALLEST: Tile = Tile { rows: 64, outputs: 64, part_rows: 16, part_outputs: 32 };

/// The likeliest to be best first. A larger part loads fewer matrices for each product, but needs
/// more registers: from 2 KiB of sums for a subgroup of the smallest, to 16 KiB.
const TILES: [Tile; 4] = [
    Tile { rows: 128, outputs: 128, part_rows: 32, part_outputs: 64 },
    Tile { rows: 128, outputs: 256, part_rows: 64, part_outputs: 64 },
    Tile { rows: 128, outputs: 64, part_rows: 32, part_outputs: 32 },
    SMALLEST,
];

/// A multiple of every tile's rows. Buffers have room for a whole number of these.
pub(super) const TALLEST_TILE: usize = 128;

/// One specialization of the shader.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tiling {
    pub matrix: MatrixSize,
    pub subgroup_size: u32,
    pub tile: Tile,
}

impl Tiling {
    /// With the largest matrix that suits the tile, if any does.
    fn new(device: &Capabilities, subgroup_size: u32, tile: Tile) -> Option<Self> {
        let tilings = device.matrices.iter().map(|&matrix| Self { matrix, subgroup_size, tile });
        tilings
            .filter(|tiling| tiling.divides() && tiling.fits(device))
            .min_by_key(|tiling| Reverse(tiling.matrix.m * tiling.matrix.n * tiling.matrix.k))
    }

    fn divides(&self) -> bool {
        let MatrixSize { m, n, k } = self.matrix;
        // Matrices are loaded and stored at whole words, and sums at whole vectors of four.
        self.tile.part_rows.is_multiple_of(m)
            && STRIP_OUTPUTS.is_multiple_of(n)
            && n.is_multiple_of(4)
            && STEP.is_multiple_of(k)
            && k.is_multiple_of(4)
    }

    fn fits(&self, device: &Capabilities) -> bool {
        self.subgroups() <= device.subgroups
            && self.threads() <= device.threads
            && self.shared_bytes() <= device.shared_bytes
    }

    fn subgroups(&self) -> u32 {
        (self.tile.rows / self.tile.part_rows) * (self.tile.outputs / self.tile.part_outputs)
    }

    fn threads(&self) -> u32 {
        self.subgroups() * self.subgroup_size
    }

    /// The size of the shader's array. The operands and then the sums pass through the same part.
    pub(super) fn shared_bytes(&self) -> u32 {
        let operands = (self.tile.rows + self.tile.outputs) * (STEP + PADDING_BYTES);
        let strips = self.subgroups() * self.matrix.m * (4 * STRIP_OUTPUTS + PADDING_BYTES);
        operands.max(strips) + TABLE_BYTES
    }

    /// The shader's specialization constants, in the order of their numbers.
    pub(super) fn constants(&self) -> [u32; 9] {
        [
            self.matrix.m,
            self.matrix.n,
            self.matrix.k,
            self.subgroup_size,
            self.tile.rows,
            self.tile.outputs,
            self.tile.part_rows,
            self.tile.part_outputs,
            self.threads(),
        ]
    }
}

/// One choice that calibration has.
#[derive(Debug, Clone)]
pub(super) struct Shape {
    /// What `--tile` takes.
    pub name: String,
    pub tiling: Tiling,
    /// For a layer with fewer outputs than a tile of `tiling`.
    pub narrow: Tiling,
}

/// Every shape that a device can run, the likeliest to be best first.
pub(super) fn shapes(device: &Capabilities) -> Vec<Shape> {
    let mut shapes = Vec::new();
    for (rank, &subgroup_size) in device.subgroup_sizes.iter().enumerate() {
        let Some(narrow) = Tiling::new(device, subgroup_size, SMALLEST) else { continue };
        let suffix = if rank == 0 { String::new() } else { format!("-sg{subgroup_size}") };
        for tile in TILES {
            if let Some(tiling) = Tiling::new(device, subgroup_size, tile) {
                let name = format!("{}x{}x{STEP}{suffix}", tile.rows, tile.outputs);
                shapes.push(Shape { name, tiling, narrow });
            }
        }
    }
    shapes
}

#[cfg(test)]
mod tests {
    use zpu_pow::Profile;

    use super::*;

    fn device(matrices: &[[u32; 3]], subgroup_sizes: &[u32]) -> Capabilities {
        Capabilities {
            matrices: matrices.iter().map(|&[m, n, k]| MatrixSize { m, n, k }).collect(),
            subgroup_sizes: subgroup_sizes.into(),
            shared_bytes: 32 << 10,
            threads: 1024,
            subgroups: 32,
        }
    }

    fn names(device: &Capabilities) -> Vec<String> {
        shapes(device).into_iter().map(|shape| shape.name).collect()
    }

    #[test]
    fn each_subgroup_size_gets_every_tile_and_the_largest_matrix() {
        let device = device(&[[16, 8, 32], [16, 16, 32], [8, 8, 32]], &[64, 32]);
        let usual = ["128x128x64", "128x256x64", "128x64x64", "64x64x64"];
        assert_eq!(names(&device)[..4], usual);
        assert_eq!(names(&device)[4..], usual.map(|name| format!("{name}-sg32")));
        for shape in shapes(&device) {
            assert_eq!(shape.tiling.matrix.to_string(), "16x16x32");
            assert_eq!(shape.narrow.subgroup_size, shape.tiling.subgroup_size);
        }
    }

    #[test]
    fn shapes_that_a_device_cannot_hold_are_not_offered() {
        let roomy = device(&[[8, 8, 32]], &[32, 8]);
        let little_memory = Capabilities { shared_bytes: 16 << 10, ..roomy.clone() };
        assert_eq!(
            names(&little_memory),
            ["128x64x64", "64x64x64", "128x64x64-sg8", "64x64x64-sg8"]
        );
        let few_threads = names(&Capabilities { threads: 128, ..roomy.clone() });
        assert_eq!(few_threads.len(), 4);
        assert!(few_threads.iter().all(|name| name.ends_with("-sg8")));
        assert!(names(&Capabilities { subgroups: 4, ..roomy }).is_empty());
    }

    #[test]
    fn matrices_that_do_not_divide_a_tile_are_not_used() {
        for matrix in [[12, 16, 16], [16, 64, 32], [16, 2, 16], [16, 16, 128], [0, 0, 0]] {
            assert!(names(&device(&[matrix], &[32])).is_empty(), "{matrix:?}");
        }
    }

    #[test]
    fn tiles_divide_the_buffers_and_the_smallest_divides_every_layer() {
        for tile in TILES {
            assert!(TALLEST_TILE.is_multiple_of(tile.rows as usize));
            assert!(tile.rows.is_multiple_of(tile.part_rows));
            assert!(tile.outputs.is_multiple_of(tile.part_outputs));
            assert!(tile.part_outputs.is_multiple_of(STRIP_OUTPUTS));
        }
        for layer in Profile::V01.layers().chain(Profile::DEV.layers()) {
            assert!(layer.outputs.is_multiple_of(SMALLEST.outputs as usize));
            assert!(layer.inputs.is_multiple_of(STEP as usize));
        }
    }
}
