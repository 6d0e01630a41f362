//! Strassen's seven products, applied up to twice.
//!
//! Each level doubles the size of the operands, so two levels reach ±64 and still fit a byte.
//! The form with 15 additions in place of 18 makes them grow fourfold, and would allow only one.

use std::sync::LazyLock;

/// The greatest [`Scheme::split`].
pub(crate) const MAX_SPLIT: usize = 4;

/// One part of a matrix that is cut into a square grid, with a sign.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub(super) row: usize,
    pub(super) column: usize,
    pub(super) negative: bool,
}

/// A sum of parts of the inputs times a sum of parts of the weights. Neither sum starts with a
/// negative term.
pub(crate) struct Product {
    /// Rows are attempts, and columns are inputs.
    pub(super) inputs: Vec<Term>,
    /// Rows are inputs, and columns are outputs.
    pub(super) weights: Vec<Term>,
    /// The parts of the result that the product is added to.
    pub(super) outputs: Vec<Term>,
}

/// A way to multiply two matrices.
pub(crate) struct Scheme {
    /// Parts along each side of each matrix.
    pub(crate) split: usize,
    pub(crate) products: Vec<Product>,
}

/// Inputs, weights and outputs of each product. `-21` is the part in row 2 and column 1, negated.
const STRASSEN: [[&[i8]; 3]; 7] = [
    [&[11, 22], &[11, 22], &[11, 22]],
    [&[21, 22], &[11], &[21, -22]],
    [&[11], &[12, -22], &[12, 22]],
    [&[22], &[21, -11], &[11, 21]],
    [&[11, 12], &[22], &[-11, 12]],
    [&[21, -11], &[11, 12], &[22]],
    [&[12, -22], &[21, 22], &[11]],
];

impl Scheme {
    /// The plain product for 0, or one or two levels of Strassen.
    pub(crate) fn with_levels(levels: usize) -> &'static Self {
        static SCHEMES: LazyLock<[Scheme; 3]> = LazyLock::new(|| {
            [Scheme::plain(), Scheme::plain().deepen(), Scheme::plain().deepen().deepen()]
        });
        &SCHEMES[levels]
    }

    fn plain() -> Self {
        let whole = || vec![Term { row: 0, column: 0, negative: false }];
        let product = Product { inputs: whole(), weights: whole(), outputs: whole() };
        Self { split: 1, products: vec![product] }
    }

    /// Replaces each product by seven of half the size.
    fn deepen(self) -> Self {
        let products = self.products.iter().flat_map(|product| {
            STRASSEN.map(|[inputs, weights, outputs]| Product {
                inputs: quarters(&product.inputs, inputs),
                weights: quarters(&product.weights, weights),
                outputs: quarters(&product.outputs, outputs),
            })
        });
        Self { split: self.split * 2, products: products.collect() }
    }
}

/// The named quarters of each term.
fn quarters(terms: &[Term], names: &[i8]) -> Vec<Term> {
    let quarter = |term: &Term, name: i8| Term {
        row: term.row * 2 + usize::from(name.unsigned_abs() / 10 - 1),
        column: term.column * 2 + usize::from(name.unsigned_abs() % 10 - 1),
        negative: term.negative != (name < 0),
    };
    terms.iter().flat_map(|term| names.iter().map(move |&name| quarter(term, name))).collect()
}

/// Adds `part` to `sum`, or subtracts it, modulo 256.
#[inline(always)]
pub(super) fn add_bytes<const N: usize>(sum: &mut [u8; N], part: &[u8; N], negative: bool) {
    if negative {
        for (sum, &part) in sum.iter_mut().zip(part) {
            *sum = sum.wrapping_sub(part);
        }
    } else {
        for (sum, &part) in sum.iter_mut().zip(part) {
            *sum = sum.wrapping_add(part);
        }
    }
}
