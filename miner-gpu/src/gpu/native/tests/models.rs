//! What each kernel and library call does to memory, said plainly. `kernels/interpret.py` holds
//! the kernels' real source to the same results.

use sha2::{Digest, Sha256};
use zpu_pow::Attempt;

use super::{
    super::device::{Address, Argument, Launch, Matmul},
    standin::Memory,
};
use crate::{
    error::{Error, Result},
    gpu::encoding::Encoding,
};

pub(super) fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Device(format!("stand-in: {rule}"))) }
}

/// A launch's arguments, by the names in its kernel's manifest.
struct Call<'a> {
    launch: &'a Launch,
}

impl Call<'_> {
    fn argument(&self, name: &str) -> Argument {
        self.launch.arguments
            [self.launch.kernel.parameters().position(|(given, _)| given == name).unwrap()]
    }

    fn buffer(&self, name: &str) -> Address {
        let Argument::Buffer(address) = self.argument(name) else {
            unreachable!("kinds are checked")
        };
        address
    }

    fn int(&self, name: &str) -> usize {
        let Argument::Int(value) = self.argument(name) else { unreachable!("kinds are checked") };
        value as usize
    }

    /// The items that the grid covers, for a kernel that is not a product.
    fn items(&self) -> usize {
        self.launch.blocks as usize * self.launch.kernel.tile[0]
    }

    fn sums(&self, memory: &Memory, count: usize) -> Result<Vec<i32>> {
        require(self.int("floats") <= 1, "`floats` is a flag")?;
        let value = |&word| {
            if self.int("floats") == 1 {
                f32::from_le_bytes(word) as i32
            } else {
                i32::from_le_bytes(word)
            }
        };
        let (words, _) = memory.read(self.buffer("sums"), 4 * count)?.as_chunks();
        Ok(words.iter().map(value).collect())
    }

    fn requantize(&self, memory: &mut Memory, sums: &[i32]) -> Result<()> {
        let table = memory.read(self.buffer("table"), 256)?;
        let shift = self.int("shift");
        require(
            shift + 8 <= self.launch.kernel.sum_bits as usize,
            "a shift is within the bits kept",
        )?;
        let bytes: Vec<u8> =
            sums.iter().map(|sum| table[usize::from((sum >> shift) as u8)]).collect();
        memory.write(self.buffer("out"), &bytes)
    }

    /// The batch's header, and each row's attempt.
    fn attempts(&self, memory: &Memory) -> Result<(Vec<u8>, Vec<Attempt>)> {
        let header = memory.read(self.buffer("batch"), 80)?;
        let challenge = header[..32].try_into().unwrap();
        let first = u64::from_le_bytes(header[64..72].try_into().unwrap());
        let (offsets, _) = memory.read(self.buffer("offsets"), 8 * self.items())?.as_chunks();
        let attempt =
            |&offset| Attempt { challenge, nonce: first.wrapping_add(u64::from_le_bytes(offset)) };
        Ok((header.into(), offsets.iter().map(attempt).collect()))
    }
}

/// A launch on a device whose FP8 is `fp8`.
pub(super) fn launch(memory: &mut Memory, launch: &Launch, fp8: Option<Encoding>) -> Result<()> {
    let call = Call { launch };
    let kernel = launch.kernel;
    require(
        kernel.parameters().count() == launch.arguments.len(),
        "each parameter has an argument",
    )?;
    for ((name, is_pointer), argument) in kernel.parameters().zip(&launch.arguments) {
        match *argument {
            Argument::Buffer(Address(address)) => {
                require(is_pointer && address.is_multiple_of(16), "a pointer is aligned")?
            }
            Argument::Int(value) => {
                let is_size = ["rows", "outputs", "inputs"].contains(&name);
                require(
                    !is_pointer && value >= 0 && (!is_size || value > 0 && value % 16 == 0),
                    "a size is a multiple of 16",
                )?;
            }
        }
    }
    require(launch.blocks > 0, "a grid has blocks")?;
    if kernel.scratch_bytes > 0 {
        memory.write(
            call.buffer("scratch"),
            &vec![0; kernel.scratch_bytes * launch.blocks as usize],
        )?;
    }
    match kernel.function.as_str() {
        "inputs" => inputs(memory, &call),
        "digests" => digests(memory, &call),
        "requant" => call.requantize(memory, &call.sums(memory, call.items())?),
        _ if kernel.fp8 => layer(memory, &call, fp8.unwrap_or(Encoding::Int8)),
        _ => layer(memory, &call, Encoding::Int8),
    }
}

/// The operand that each byte stands for.
fn values(encoding: Encoding) -> [i8; 256] {
    std::array::from_fn(|byte| encoding.decode(byte as u8) as i8)
}

fn layer(memory: &mut Memory, call: &Call, encoding: Encoding) -> Result<()> {
    let kernel = call.launch.kernel;
    let blocks = call.launch.blocks as usize;
    let rows = call.int("rows");
    let outputs = call.int("outputs");
    let inputs = call.int("inputs");
    let [m, n, _] = kernel.tile;
    require(
        rows.is_multiple_of(m) && outputs.is_multiple_of(n) && inputs.is_multiple_of(kernel.depth),
        "tiles divide the layer",
    )?;
    require(blocks.is_multiple_of(kernel.cluster), "clusters are whole")?;
    require(
        kernel.resident || blocks == rows / m * (outputs / n),
        "there is a block for each tile",
    )?;
    let values = values(encoding);
    let operands = |name, count| {
        let bytes = memory.read(call.buffer(name), count * inputs)?;
        Ok::<Vec<i8>, Error>(bytes.iter().map(|&byte| values[usize::from(byte)]).collect())
    };
    let mut sums = dots(&operands("x", rows)?, &operands("w", outputs)?, inputs);
    if kernel.permuted {
        for sums in sums.as_chunks_mut::<64>().0 {
            *sums = std::array::from_fn(|output| {
                sums[output % 16 / 2 * 8 + output / 16 * 2 + output % 2]
            });
        }
    }
    let result = if call.launch.kernel.is_fused() { "out" } else { "sums" };
    require(
        ![call.buffer("x"), call.buffer("w")].contains(&call.buffer(result)),
        "a layer is not in place",
    )?;
    if call.launch.kernel.is_fused() {
        call.requantize(memory, &sums)
    } else {
        memory.write(
            call.buffer("sums"),
            &sums.iter().flat_map(|sum| sum.to_le_bytes()).collect::<Vec<_>>(),
        )
    }
}

/// Sums 16 bits at a time, which compilers vectorise: 64 products of operands fit.
fn dot(x: &[i16], w: &[i16]) -> i32 {
    let part = |(x, w): (&[i16; 64], &[i16; 64])| {
        (0..64).fold(0i16, |sum, i| sum.wrapping_add(x[i] * w[i]))
    };
    let (x, x_rest) = x.as_chunks();
    let (w, w_rest) = w.as_chunks();
    let rest = x_rest.iter().zip(w_rest).map(|(x, w)| x * w);
    x.iter().zip(w).map(part).chain(rest).map(i32::from).sum()
}

/// Each row of `x` with each row of `w`. Equal neighbours, such as padding, are multiplied once.
fn dots(x: &[i8], w: &[i8], length: usize) -> Vec<i32> {
    let x: Vec<i16> = x.iter().copied().map(i16::from).collect();
    let w: Vec<i16> = w.iter().copied().map(i16::from).collect();
    let rows: Vec<_> = x.chunks(length).collect();
    let run = |run: &[&[i16]]| {
        w.chunks(length).map(|w| dot(run[0], w)).collect::<Vec<i32>>().repeat(run.len())
    };
    rows.chunk_by(|a, b| a == b).flat_map(run).collect()
}

fn inputs(memory: &mut Memory, call: &Call) -> Result<()> {
    let codes = memory.read(call.buffer("codes"), 32)?;
    let row = |attempt: &Attempt| {
        use shake::{ExtendableOutput, Update, XofReader};
        let id = Sha256::digest(
            [&b"ZFX-attempt-v0.1"[..], &attempt.challenge, &attempt.nonce.to_le_bytes()].concat(),
        );
        let mut bytes = [0; 64];
        shake::Shake256::default()
            .chain(b"ZFX-FP8C-X0-v0.1")
            .chain(id)
            .finalize_xof()
            .read(&mut bytes);
        bytes.map(|byte| codes[usize::from(byte & 31)])
    };
    let (_, attempts) = call.attempts(memory)?;
    let x: Vec<u8> = attempts.iter().flat_map(row).collect();
    memory.write(call.buffer("x"), &x)?;
    memory.write(call.buffer("winners"), &[0; 4])
}

fn digests(memory: &mut Memory, call: &Call) -> Result<()> {
    let (header, attempts) = call.attempts(memory)?;
    let winners = call.buffer("winners");
    let word = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap());
    let target = &header[32..64];
    let count = word(&header[72..76]);
    let listed = word(&header[76..]) != 0;
    let sums = call.sums(memory, call.items() * call.int("outputs"))?;
    let mut found = word(memory.read(winners, 4)?);
    for (row, (attempt, sums)) in
        (0..count).zip(attempts.iter().zip(sums.chunks(call.int("outputs"))))
    {
        let digest = attempt.digest_of(sums);
        if listed || digest[..] < *target {
            let record = [&row.to_le_bytes()[..], &digest].concat();
            memory.write(Address(winners.0 + 4 + 36 * u64::from(found)), &record)?;
            found += 1;
        }
    }
    memory.write(winners, &found.to_le_bytes())
}

/// A BLAS product, on a device whose FP8 is `fp8`.
pub(super) fn matmul(memory: &mut Memory, call: &Matmul, fp8: Option<Encoding>) -> Result<()> {
    let is_int8 = call.encoding == Encoding::Int8;
    require(is_int8 || Some(call.encoding) == fp8, "the device has this FP8 format")?;
    // What both vendors' int8 and FP8 kernels demand.
    require(call.a.transposed && !call.b.transposed, "only A is transposed")?;
    let sizes = [call.m, call.n, call.k, call.a.stride, call.b.stride, call.c_stride];
    let alignment = if is_int8 { 4 } else { 16 };
    require(sizes.iter().all(|&size| size > 0 && size % alignment == 0), "sizes are aligned")?;
    let [a, b, c] = call
        .layouts()
        .map(|layout| (layout.rows as usize, layout.columns as usize, layout.stride as usize));
    require([a, b, c].iter().all(|(rows, _, stride)| stride >= rows), "a stride spans a column")?;

    // Transposed, A's stored columns are the rows of op(A); B's are the columns of op(B).
    let values = values(call.encoding);
    let columns = |address, (rows, columns, stride): (usize, usize, usize)| {
        let bytes = memory.read(address, (columns - 1) * stride + rows)?;
        Ok::<Vec<i8>, Error>(
            bytes
                .chunks(stride)
                .flat_map(|column| &column[..rows])
                .map(|&byte| values[usize::from(byte)])
                .collect(),
        )
    };
    let sums = dots(&columns(call.b.address, b)?, &columns(call.a.address, a)?, call.k as usize);
    let word = |&sum: &i32| if is_int8 { sum.to_le_bytes() } else { (sum as f32).to_le_bytes() };
    for (column, sums) in sums.chunks(c.0).enumerate() {
        memory.write(
            Address(call.c.0 + (4 * column * c.2) as u64),
            &sums.iter().flat_map(word).collect::<Vec<_>>(),
        )?;
    }
    Ok(())
}
