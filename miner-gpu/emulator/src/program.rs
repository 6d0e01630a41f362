//! Parses a kernel's PTX into instructions and registers, once for all of its launches.

use std::collections::HashMap;

use crate::{
    Fault, Result,
    decode::{self, Operation},
    require,
    syntax::{self, Body, Guard, Statement},
};

/// A place in a warp's values. Literals and special registers have places too.
pub(crate) type Register = usize;

/// What a register holds when a warp starts.
#[derive(Clone, Copy)]
pub(crate) enum Initial {
    Unwritten,
    Literal(u64),
    Argument(usize),
    Thread,
    Block,
    Blocks,
    RankInCluster,
    SharedBase,
}

pub(crate) struct Instruction {
    pub guard: Option<Guard<Register>>,
    pub operation: Operation,
    /// In the order written. A vector gives each of its elements, and an address its base and
    /// its offset.
    pub operands: Vec<Register>,
    /// The start of its text, for messages.
    pub text: String,
}

/// A kernel's PTX, parsed.
pub struct Program {
    pub(crate) code: Vec<Instruction>,
    pub(crate) registers: Vec<Initial>,
    /// The threads of a block.
    pub(crate) threads: u32,
    /// The blocks of a cluster.
    pub(crate) cluster: u32,
    /// How many registers each thread starts with, in a kernel that uses `setmaxnreg`.
    pub(crate) registers_at_entry: Option<u32>,
    parameter_bytes: Vec<usize>,
}

/// Gives each name a register.
#[derive(Default)]
struct Names<'a> {
    places: HashMap<&'a str, Register>,
    initial: Vec<Initial>,
}

fn literal(text: &str) -> Option<u64> {
    let text = text.trim_end_matches('U');
    match text.strip_prefix("0x").or(text.strip_prefix("0f")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse::<i128>().ok().map(|value| value as u64),
    }
}

fn initial(name: &str) -> Result<Initial> {
    Ok(match name {
        "%tid.x" => Initial::Thread,
        "%ctaid.x" => Initial::Block,
        "%nctaid.x" => Initial::Blocks,
        "%cluster_ctarank" => Initial::RankInCluster,
        "%ctaid.y" | "%ctaid.z" => Initial::Literal(0),
        "%nctaid.y" | "%nctaid.z" => Initial::Literal(1),
        "global_smem" => Initial::SharedBase,
        _ if let Some(value) = literal(name) => Initial::Literal(value),
        _ if let Some((_, number)) = name.split_once("_param_") => {
            Initial::Argument(number.parse().map_err(|_| Fault(format!("{name} is unknown")))?)
        }
        _ => {
            // Numbered names are ordinary registers. Any other with a `%` is a special one.
            let is_special = name.starts_with('%') && !name.ends_with(|c: char| c.is_ascii_digit());
            require!(!is_special, "the register {name} is not emulated");
            Initial::Unwritten
        }
    })
}

impl<'a> Names<'a> {
    fn register(&mut self, name: &'a str) -> Result<Register> {
        if let Some(&place) = self.places.get(name) {
            return Ok(place);
        }
        self.places.insert(name, self.initial.len());
        self.initial.push(initial(name)?);
        Ok(self.initial.len() - 1)
    }

    fn operands(&mut self, statement: &Statement<'a>) -> Result<Vec<Register>> {
        let mut names = Vec::new();
        for operand in &statement.operands {
            let parts = operand.split(['[', ']', '{', '}', ',', '|', '+']).map(str::trim);
            names.extend(parts.filter(|part| !part.is_empty()));
            // An address with no offset gets one of zero, so that every address is two operands.
            if operand.starts_with('[') && !operand.contains(['+', ',']) {
                names.push("0");
            }
        }
        names.into_iter().map(|name| self.register(name)).collect()
    }

    fn instruction(&mut self, statement: &Statement<'a>, body: &Body) -> Result<Instruction> {
        let mut guard = None;
        if let Some(Guard { predicate, value }) = statement.guard {
            guard = Some(Guard { predicate: self.register(predicate)?, value });
        }
        Ok(Instruction {
            guard,
            operation: decode::operation(statement, body)
                .ok_or_else(|| Fault(format!("{} is not emulated", statement.opcode)))?,
            operands: self.operands(statement)?,
            text: statement.text.replace(['\t', '\n'], " ").chars().take(120).collect(),
        })
    }
}

impl Program {
    /// Reads a module that has one kernel. An instruction that is not emulated is refused here.
    pub fn parse(ptx: &str) -> Result<Self> {
        let text = syntax::without_comments(ptx);
        let no_kernel = || Fault("the PTX has no kernel".into());
        let (_, entry) = text.split_once(".entry").ok_or_else(no_kernel)?;
        let (head, body) = entry.split_once('{').ok_or_else(no_kernel)?;
        let body = Body::parse(body);
        let mut names = Names::default();
        let code = body.statements.iter().map(|statement| names.instruction(statement, &body));
        let size = |parameter: &str| if parameter.starts_with(".u64") { 8 } else { 4 };
        Ok(Self {
            code: code.collect::<Result<_>>()?,
            registers: names.initial,
            threads: syntax::directive(head, ".reqntid")
                .ok_or_else(|| Fault("the kernel does not fix its threads".into()))?,
            cluster: syntax::directive(head, ".reqnctapercluster").unwrap_or(1),
            registers_at_entry: syntax::directive(head, ".maxnreg"),
            parameter_bytes: head.split(".param ").skip(1).map(size).collect(),
        })
    }

    /// The size of each of the kernel's parameters.
    pub fn parameter_bytes(&self) -> &[usize] {
        &self.parameter_bytes
    }
}
