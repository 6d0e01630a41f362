//! Carries out the tensor cores' instructions: `mma.sync`, and Hopper's `wgmma`, which runs in the
//! background.

use std::collections::VecDeque;

use crate::{
    Fault, Result,
    decode::Format,
    dots::{Column, Terms, add_products, small_products},
    program::Register,
    require,
    shared::{PIECE, Shared, swizzle},
    warp::Warp,
};

impl Format {
    /// Decodes operands from their bytes. FP8 ones must be whole numbers, as all of ours are.
    fn decode(self, bytes: &[u8], terms: &mut [i16]) -> Result<()> {
        if self == Self::Int8 {
            for (term, &byte) in terms.iter_mut().zip(bytes) {
                *term = (byte as i8).into();
            }
            return Ok(());
        }
        for (term, &byte) in terms.iter_mut().zip(bytes) {
            // There are four bits of exponent with a bias of 7, and three of fraction. So the size
            // is (8 + fraction) / 8 * 2^(exponent - 7), which is (8 + fraction) * 2^exponent /
            // 1024.
            let magnitude = byte & 0x7f;
            let exponent = magnitude >> 3;
            let fraction = i32::from(magnitude & 7);
            let in_1024ths = if magnitude == 0 { 0 } else { (8 + fraction) << exponent };
            let is_nan = magnitude == 0x7f;
            require!(in_1024ths % 1024 == 0 && !is_nan, "an FP8 operand is not a whole number");
            let sign = if byte & 0x80 == 0 { 1 } else { -1 };
            *term = sign * (in_1024ths / 1024) as i16;
        }
        Ok(())
    }

    fn sum_of(self, register: u64) -> i32 {
        match self {
            Self::Int8 => register as i32,
            Self::E4m3 => f32::from_bits(register as u32) as i32,
        }
    }

    fn register_of(self, sum: i32) -> u64 {
        match self {
            Self::Int8 => sum as u64,
            Self::E4m3 => (sum as f32).to_bits().into(),
        }
    }
}

/// Where a sum is among the sixteen rows that a warp has.
struct Place {
    column: usize,
    row: usize,
}

/// The place of the sum that a thread has in its register number `index`.
///
/// Each four registers cover eight columns. Thread `4r + q` has columns `2q` and `2q + 1` of those:
/// in the first two registers for row `r`, and in the other two for row `r + 8`.
fn place_of_sum(index: usize, lane: usize) -> Place {
    let first_column = 8 * (index / 4);
    let first_row = if index % 4 < 2 { 0 } else { 8 };
    Place { column: first_column + 2 * (lane % 4) + index % 2, row: first_row + lane / 4 }
}

fn read_sums(warp: &Warp, format: Format, registers: &[Register]) -> Vec<Column> {
    let mut sums = vec![[0; 16]; 2 * registers.len()];
    for (index, &register) in registers.iter().enumerate() {
        for (lane, &value) in warp.values[register].iter().enumerate() {
            let Place { column, row } = place_of_sum(index, lane);
            sums[column][row] = format.sum_of(value);
        }
    }
    sums
}

fn write_sums(warp: &mut Warp, format: Format, registers: &[Register], sums: &[Column]) {
    for (index, &register) in registers.iter().enumerate() {
        for (lane, value) in warp.values[register].iter_mut().enumerate() {
            let Place { column, row } = place_of_sum(index, lane);
            *value = format.register_of(sums[column][row]);
        }
    }
}

/// `mma.sync` of 16 by 8 by 32. In each register of a factor, thread `4r + q` has four terms of row
/// `r`, starting at term `4q`.
pub(crate) fn warp_product(warp: &mut Warp, format: Format, operands: &[Register]) -> Result<()> {
    let (results, sources) = operands.split_at(4);
    let (x_registers, sources) = sources.split_at(4);
    let (w_registers, addends) = sources.split_at(2);
    let gather = |register: Register, rows: &mut [Terms], first_term: usize| -> Result<()> {
        for (lane, value) in warp.values[register].iter().enumerate() {
            let terms = &mut rows[lane / 4][first_term + lane % 4 * 4..][..4];
            format.decode(&value.to_le_bytes(), terms)?;
        }
        Ok(())
    };
    let mut x = [[0; 32]; 16];
    let mut w = [[0; 32]; 8];
    for (index, &register) in x_registers.iter().enumerate() {
        let first_row = 8 * (index % 2);
        let first_term = 16 * (index / 2);
        gather(register, &mut x[first_row..], first_term)?;
    }
    for (index, &register) in w_registers.iter().enumerate() {
        gather(register, &mut w, index * 16)?;
    }
    let mut sums = read_sums(warp, format, addends);
    add_products(&x, &w, &mut sums);
    write_sums(warp, format, results, &sums);
    Ok(())
}

/// `mma.sync` of 8 by 8 by 16. In each factor's one register, thread `4r + q` has terms `4q` on of
/// row `r`. Of the sums it has columns `2q` and `2q + 1` of row `r`.
pub(crate) fn small_warp_product(warp: &mut Warp, operands: &[Register]) -> Result<()> {
    let &[even, odd, x, w, even_addend, odd_addend] = operands else {
        return Err(Fault("a product of 8 by 8 by 16 takes six registers".into()));
    };
    let rows_of = |register: Register| {
        let mut rows = [[0; 16]; 8];
        let (words, _) = rows.as_flattened_mut().as_chunks_mut::<4>();
        for (terms, &word) in words.iter_mut().zip(&warp.values[register]) {
            *terms = (word as u32).to_le_bytes().map(|byte| i16::from(byte as i8));
        }
        rows
    };
    let products = small_products(&rows_of(x), &rows_of(w));
    // Row after row, the products are in the order of the threads that have them.
    let (pairs, _) = products.as_flattened().as_chunks::<2>();
    let mut even_sums = warp.values[even_addend];
    let mut odd_sums = warp.values[odd_addend];
    for (lane, &[for_even, for_odd]) in pairs.iter().enumerate() {
        even_sums[lane] = even_sums[lane].wrapping_add(for_even as u64);
        odd_sums[lane] = odd_sums[lane].wrapping_add(for_odd as u64);
    }
    warp.values[even] = even_sums;
    warp.values[odd] = odd_sums;
    Ok(())
}

/// Sums that products are still adding to. Their registers get them when the last is waited for.
struct Running {
    registers: Vec<Register>,
    sums: Vec<Column>,
    products: usize,
}

/// A `wgmma` that has not been waited for.
struct Product {
    /// The first register of its sums.
    sums: Register,
    /// The pieces of shared memory that it may still be reading.
    pieces: Vec<usize>,
}

/// A warp's share of its group's `wgmma`: sixteen of the 64 rows.
#[derive(Default)]
pub(crate) struct GroupProducts {
    running: Vec<Running>,
    /// For each register, whether it belongs to sums that are running.
    is_busy: Vec<bool>,
    open: Vec<Product>,
    committed: VecDeque<Vec<Product>>,
}

/// Reads rows of a matrix in shared memory, from the row `first`, by its descriptor.
fn read_rows(
    shared: &mut Shared,
    descriptor: u64,
    first: usize,
    rows: &mut [Terms],
    pieces: &mut Vec<usize>,
) -> Result<()> {
    // The descriptor has two lengths of 14 bits, each counted in pieces.
    let length_at = |bit: u32| ((descriptor >> bit) & 0x3fff) as usize * PIECE;
    let start = length_at(0);
    let stride_of_eight = length_at(32);
    let base_offset = (descriptor >> 49) & 7;
    let swizzle_mode = descriptor >> 62;
    require!(swizzle_mode > 0 && base_offset == 0, "this matrix descriptor is not emulated");
    // Modes 1, 2 and 3 have rows of 128, 64 and 32 bytes.
    let width = 256 >> swizzle_mode;
    for (row, terms) in (first..).zip(rows) {
        for (half, terms) in terms.chunks_exact_mut(PIECE).enumerate() {
            let row_start = start + (row / 8) * stride_of_eight + (row % 8) * width;
            let address = row_start + half * PIECE;
            let piece = swizzle(address, width);
            Format::Int8.decode(shared.start_product(piece)?, terms)?;
            pieces.push(piece);
        }
    }
    Ok(())
}

impl GroupProducts {
    /// The operands are the registers of the sums, the descriptors of the two factors, and whether
    /// to add to the sums or start them from zero.
    pub(crate) fn start(
        &mut self,
        warp: &Warp,
        shared: &mut Shared,
        operands: &[Register],
    ) -> Result<()> {
        let (registers, rest) = operands.split_at(operands.len() - 3);
        let x_descriptor = warp.values[rest[0]][0];
        let w_descriptor = warp.values[rest[1]][0];
        let adds_to_sums = warp.values[rest[2]][0] & 1 == 1;

        let mut x = [[0; 32]; 16];
        let mut w = vec![[0; 32]; 2 * registers.len()];
        let mut pieces = Vec::with_capacity(2 * (x.len() + w.len()));
        // Each of a group's four warps has sixteen rows.
        let first_row = 16 * (warp.number % 4);
        read_rows(shared, x_descriptor, first_row, &mut x, &mut pieces)?;
        read_rows(shared, w_descriptor, 0, &mut w, &mut pieces)?;
        self.open.push(Product { sums: registers[0], pieces });

        let running = self.running_in(warp, registers)?;
        running.products += 1;
        if !adds_to_sums {
            running.sums.fill([0; 16]);
        }
        add_products(&x, &w, &mut running.sums);
        Ok(())
    }

    /// The sums in these registers, which earlier products may be adding to already.
    fn running_in(&mut self, warp: &Warp, registers: &[Register]) -> Result<&mut Running> {
        if let Some(index) = self.running.iter().position(|sums| sums.registers == registers) {
            return Ok(&mut self.running[index]);
        }
        self.check_free(registers)?;
        self.is_busy.resize(warp.values.len(), false);
        for &register in registers {
            self.is_busy[register] = true;
        }
        let sums = read_sums(warp, Format::Int8, registers);
        Ok(self.running.push_mut(Running { registers: registers.into(), sums, products: 0 }))
    }

    pub(crate) fn commit(&mut self) {
        self.committed.push_back(std::mem::take(&mut self.open));
    }

    /// Ends all but the last `pending` groups.
    pub(crate) fn wait(&mut self, warp: &mut Warp, shared: &mut Shared, pending: usize) {
        let due = self.committed.len().saturating_sub(pending);
        for product in self.committed.drain(..due).flatten() {
            for piece in product.pieces {
                shared.end_product(piece);
            }
            for sums in &mut self.running {
                if sums.registers[0] == product.sums {
                    sums.products -= 1;
                }
            }
        }
        for done in self.running.extract_if(.., |sums| sums.products == 0) {
            write_sums(warp, Format::Int8, &done.registers, &done.sums);
            for &register in &done.registers {
                self.is_busy[register] = false;
            }
        }
    }

    /// Fails if a product is still adding to any of these registers.
    pub(crate) fn check_free(&self, registers: &[Register]) -> Result<()> {
        require!(
            self.is_idle() || !registers.iter().any(|&register| self.is_busy[register]),
            "a sum is used before its product was waited for"
        );
        Ok(())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.running.is_empty()
    }
}
