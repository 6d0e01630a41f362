//! The emulator for the stand-in driver, which is written in C. `tests/drivers/card.h` declares
//! these.
#![allow(unsafe_code)]

use std::slice;

use crate::{Launch, Memory, Program, ptx_of, run};

/// Gives the bytes at a device address, or null if they are not all allocated.
type Resolve = unsafe extern "C" fn(address: u64, length: usize) -> *mut u8;

struct HostMemory(Resolve);

impl Memory for HostMemory {
    fn bytes(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        // SAFETY: the caller of `emulator_run` promises that what is resolved is valid, and is
        // left alone until that returns. This borrow ends before the next is made.
        unsafe {
            let start = (self.0)(address, length);
            if start.is_null() { None } else { Some(slice::from_raw_parts_mut(start, length)) }
        }
    }
}

/// The program of an image, which is never freed, or null if there is none.
///
/// # Safety
/// `length` bytes must be readable at `image`.
#[unsafe(no_mangle)]
unsafe extern "C" fn emulator_load(image: *const u8, length: usize) -> *const Program {
    // SAFETY: the caller's promise.
    let ptx = ptx_of(unsafe { slice::from_raw_parts(image, length) });
    let program = ptx.and_then(|ptx| Program::parse(ptx).ok());
    program.map_or(std::ptr::null(), |program| Box::leak(Box::new(program)))
}

/// The size of a program's parameter, or zero past the last.
#[unsafe(no_mangle)]
extern "C" fn emulator_parameter_bytes(program: &Program, index: usize) -> usize {
    program.parameter_bytes().get(index).copied().unwrap_or(0)
}

/// Runs a launch. A fault is printed, and gives false.
///
/// # Safety
/// `arguments` must hold a value for each parameter, and `resolve` must be as [`Resolve`] says.
#[unsafe(no_mangle)]
unsafe extern "C" fn emulator_run(
    program: &Program,
    blocks: u32,
    threads: u32,
    shared_bytes: u32,
    arguments: *const u64,
    resolve: Resolve,
    seed: u64,
) -> bool {
    // SAFETY: the caller's promise.
    let arguments = unsafe { slice::from_raw_parts(arguments, program.parameter_bytes().len()) };
    let launch = Launch { blocks, threads, shared_bytes, arguments };
    let outcome = run(program, launch, &mut HostMemory(resolve), seed);
    if let Err(fault) = &outcome {
        eprintln!("emulator, with seed {seed}: {fault}");
    }
    outcome.is_ok()
}
