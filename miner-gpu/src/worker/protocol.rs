//! The worker line protocol: one JSON object a line. `docs/worker-protocol.md` describes it.

use serde::{Deserialize, Serialize};

use crate::{
    checks::trial::{Effort, Trial},
    engine::{Decimal, EpochId, Hex, Info, Job, Sensors, Status},
    gpu::{Probe, Survey, Timing},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "cmd", rename_all = "snake_case")]
pub(crate) enum Request {
    Info,
    Job(Job),
    Digest {
        #[serde(flatten)]
        epoch: EpochId,
        challenge: Hex,
        nonces: Vec<Decimal>,
    },
    Quit,
    /// Ends every job sent so far. Each still gets its `done`; this gets no reply.
    Cancel,
    /// Gets an epoch's weights ready beside the current ones. No reply.
    Prepare(EpochId),
    /// Lists the GPUs. This and the next two are only for a pool's own workers. Each must be the
    /// worker's first request, and the worker ends once it has answered.
    Devices,
    /// Checks and times a path.
    Trial(Effort),
    /// Times part of a path.
    Probe(Probe),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Reply {
    Info(Info),
    Found {
        nonce: Decimal,
        digest: Hex,
    },
    Done(Done),
    Digests {
        digests: Vec<Hex>,
    },
    Error {
        message: String,
    },
    /// What a pool's own worker is doing before it answers its first request.
    Status(Status),
    Devices(Survey),
    Trial {
        results: Box<Trial>,
        finished: bool,
    },
    Timing(Timing),
    /// A card's limits are set, but for those that are refused here.
    Limited {
        refusals: Vec<String>,
    },
    /// An event from a later version of the protocol, to be skipped.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Done {
    pub attempts: Decimal,
    #[serde(default)]
    pub elapsed_s: f64,
    #[serde(flatten)]
    pub sensors: Sensors,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::line::{MAX_LINE, read};

    #[test]
    fn integers_may_be_strings_or_numbers() {
        for attempts in ["\"18446744073709551615\"", "18446744073709551615"] {
            let line =
                format!("\r\n{{\"event\":\"done\",\"attempts\":{attempts},\"elapsed_s\":1}}\r\n");
            let Some(Ok(Reply::Done(done))) = read(&mut line.as_bytes()) else { panic!("{line}") };
            assert_eq!(done.attempts, Decimal(u64::MAX));
        }
        for attempts in ["-1", "1.5", "\"18446744073709551616\"", "null"] {
            let line = format!("{{\"event\":\"done\",\"attempts\":{attempts}}}");
            assert!(read::<Reply>(&mut line.as_bytes()).unwrap().unwrap_err().contains("64-bit"));
        }
    }

    #[test]
    fn reading_goes_on_after_a_bad_line() {
        let mut input = vec![b'x'; MAX_LINE as usize + 9];
        input.extend(b"\n\xff\x1b[2J\n{\"event\":\"novel\",\"x\":1}");
        let input = &mut input.as_slice();
        assert!(read::<Reply>(input).unwrap().unwrap_err().contains("more than"));
        assert!(!read::<Reply>(input).unwrap().unwrap_err().contains('\x1b'));
        assert_eq!(read(input), Some(Ok(Reply::Unknown)));
        assert_eq!(read::<Reply>(input), None);
    }

    #[test]
    fn another_miner_may_use_optional_names_its_own_way() {
        let line = r#"{"event":"info","protocol":1,"device":0,"batch":"big"}"#;
        let plain = Info { protocol: 1, ..Info::default() };
        assert_eq!(read(&mut line.as_bytes()), Some(Ok(Reply::Info(plain))));
    }
}
