//! Turns an instruction's opcode into the operation that the emulator carries out.

use crate::{
    arithmetic::{Arithmetic, Kind},
    syntax::{Body, Statement},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Space {
    Global,
    Shared,
}

/// What the bytes that tensor cores multiply stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Int8,
    E4m3,
}

/// A field of a tensor map. Those that have one for each dimension take its number as an operand.
#[derive(Clone, Copy)]
pub(crate) enum MapField {
    Address,
    Rank,
    BoxSize,
    Size,
    Stride,
    ElementStride,
    Swizzle,
}

pub(crate) enum Operation {
    /// A fence, or a wait for something that takes no time here.
    Nothing,
    Arithmetic(Arithmetic, Kind),
    /// Joins halves or quarters into one register of so many bits.
    Pack(u32),
    /// Splits a register of so many bits into halves or quarters.
    Unpack(u32),
    Shuffle,
    Elect,
    Branch(usize),
    BranchByIndex(Vec<usize>),
    Return,
    Load(Space, Kind),
    Store(Space, Kind),
    AtomicAdd,
    LoadMatrices,
    StoreMatrices,
    BlockBarrier,
    ClusterArrive,
    ClusterWait,
    /// Gives up registers, or waits for more.
    SetRegisters,
    BarrierInit,
    BarrierInvalidate,
    /// `mbarrier.arrive`. A last operand, if it has one, announces the bytes that copies will
    /// bring.
    BarrierArrive,
    BarrierWait,
    /// `cp.async`.
    Copy,
    CommitCopies,
    WaitForCopies,
    SetMapField(MapField),
    /// Copies a tensor map from shared to global memory, where bulk copies read it.
    PublishMap,
    /// `cp.async.bulk.tensor`. A last operand, if it has one, is a mask of the blocks to copy to.
    BulkCopy,
    /// `mma.sync` of 16 by 8 by 32.
    WarpProduct(Format),
    /// Turing's `mma.sync` of int8, which has half the rows and half the terms.
    SmallWarpProduct,
    /// Hopper's `wgmma` of int8, with both factors in shared memory.
    GroupProduct,
    CommitProducts,
    WaitForProducts,
}

/// `None` if the instruction is not emulated.
pub(crate) fn operation(statement: &Statement, body: &Body) -> Option<Operation> {
    let parts: Vec<&str> = statement.opcode.split('.').collect();
    let place = |label: &&str| body.place_of(label, statement.scope);
    let is_vector = |index: usize| statement.operands[index].starts_with('{');
    let kind = Kind::parse(parts.last()?);
    Some(match parts[..] {
        ["bra", ..] => Operation::Branch(place(statement.operands.first()?)?),
        ["brx", "idx"] => {
            Operation::BranchByIndex(body.branch_targets.iter().map(place).collect::<Option<_>>()?)
        }
        ["ret"] => Operation::Return,
        ["mov", _] if is_vector(1) => Operation::Pack(kind?.bits),
        ["mov", _] if is_vector(0) => Operation::Unpack(kind?.bits),
        ["shfl", "sync", "idx", "b32"] => Operation::Shuffle,
        ["elect", "sync"] => Operation::Elect,
        _ => memory(&parts, kind)
            .or_else(|| synchronization(&parts))
            .or_else(|| copy(&parts))
            .or_else(|| product(&parts))
            .or_else(|| Some(Operation::Arithmetic(Arithmetic::parse(&parts)?, kind?)))?,
    })
}

fn memory(parts: &[&str], kind: Option<Kind>) -> Option<Operation> {
    let space = || match *parts.get(1)? {
        "global" => Some(Space::Global),
        "shared" | "shared::cta" => Some(Space::Shared),
        _ => None,
    };
    Some(match parts {
        ["ld", ..] => Operation::Load(space()?, kind?),
        ["st", ..] => Operation::Store(space()?, kind?),
        ["atom", "global", .., "add", "u32"] => Operation::AtomicAdd,
        ["ldmatrix", "sync", "aligned", "m8n8", _, "shared", "b16"] => Operation::LoadMatrices,
        ["stmatrix", "sync", "aligned", "m8n8", _, "shared", "b16"] => Operation::StoreMatrices,
        _ => return None,
    })
}

fn synchronization(parts: &[&str]) -> Option<Operation> {
    Some(match parts {
        ["fence", ..] | ["bar", "warp", "sync"] => Operation::Nothing,
        ["bar" | "barrier", "sync"] => Operation::BlockBarrier,
        ["barrier", "cluster", "arrive", ..] => Operation::ClusterArrive,
        ["barrier", "cluster", "wait", ..] => Operation::ClusterWait,
        ["setmaxnreg", ..] => Operation::SetRegisters,
        ["mbarrier", "init", ..] => Operation::BarrierInit,
        ["mbarrier", "inval", ..] => Operation::BarrierInvalidate,
        ["mbarrier", "arrive", ..] => Operation::BarrierArrive,
        ["mbarrier", "try_wait", "parity", ..] => Operation::BarrierWait,
        _ => return None,
    })
}

fn copy(parts: &[&str]) -> Option<Operation> {
    Some(match parts {
        ["cp", "async", "cg" | "ca", "shared", "global"] => Operation::Copy,
        ["cp", "async", "commit_group"] => Operation::CommitCopies,
        ["cp", "async", "wait_group"] => Operation::WaitForCopies,
        // Only stores join these groups, and no kernel stores in bulk.
        ["cp", "async", "bulk", "commit_group" | "wait_group", ..] => Operation::Nothing,
        ["cp", "async", "bulk", "tensor", "2d", _, "global", ..] => Operation::BulkCopy,
        ["tensormap", "cp_fenceproxy", ..] => Operation::PublishMap,
        ["tensormap", "replace", "tile", field, ..] => Operation::SetMapField(match *field {
            "global_address" => MapField::Address,
            "rank" => MapField::Rank,
            "box_dim" => MapField::BoxSize,
            "global_dim" => MapField::Size,
            "global_stride" => MapField::Stride,
            "element_stride" => MapField::ElementStride,
            "swizzle_mode" => MapField::Swizzle,
            _ => return None,
        }),
        _ => return None,
    })
}

fn product(parts: &[&str]) -> Option<Operation> {
    Some(match parts {
        ["mma", "sync", "aligned", "m16n8k32", "row", "col", types @ ..] => match types {
            // No sum comes near the limit at which it would saturate.
            ["satfinite", "s32", "s8", "s8", "s32"] => Operation::WarpProduct(Format::Int8),
            ["f32", "e4m3", "e4m3", "f32"] => Operation::WarpProduct(Format::E4m3),
            _ => return None,
        },
        ["mma", "sync", "aligned", "m8n8k16", "row", "col", types @ ..]
            if types == ["satfinite", "s32", "s8", "s8", "s32"] =>
        {
            Operation::SmallWarpProduct
        }
        ["wgmma", "mma_async", .., "s32", "s8", "s8"] => Operation::GroupProduct,
        ["wgmma", "fence", ..] => Operation::Nothing,
        ["wgmma", "commit_group", ..] => Operation::CommitProducts,
        ["wgmma", "wait_group", ..] => Operation::WaitForProducts,
        _ => return None,
    })
}
