//! Each line of the worker protocol is a message, or an error that is short and safe to print.

#![no_main]
#![allow(dead_code, reason = "only the decoder of these files is used")]

#[path = "../../../miner-gpu/src/engine"]
mod engine {
    mod job;
    mod path;
    mod report;
    pub(crate) use self::{job::*, report::*};
}
#[path = "../../../miner-gpu/src/line.rs"]
mod line;
#[path = "../../../miner-gpu/src/worker/protocol.rs"]
mod protocol;

// The protocol carries some derived types from the GPU code, in lines that only the pool's own
// workers send. Here they are any JSON of the same shape, so that wgpu need not be built.
mod settings {
    pub(crate) type GpuPath = String;
}
mod checks {
    pub(crate) mod trial {
        pub(crate) use crate::gpu::{Survey as Effort, Survey as Trial};
    }
}
mod gpu {
    pub(crate) type Survey = serde_json::Map<String, serde_json::Value>;
    pub(crate) use {Survey as Probe, Survey as Timing};
}

fn read_all<T: serde::de::DeserializeOwned + serde::Serialize>(mut input: &[u8]) {
    while let Some(line) = line::read::<T>(&mut input) {
        match line {
            Ok(message) => {
                let mut written = Vec::new();
                line::write(&mut written, &message).unwrap();
                assert_eq!(written.iter().filter(|byte| **byte == b'\n').count(), 1);
                assert!(matches!(line::read::<T>(&mut &written[..]), Some(Ok(_))));
            }
            Err(error) => {
                assert!(error.chars().count() <= 301 && !error.contains(char::is_control));
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read_all::<protocol::Reply>(bytes);
    read_all::<protocol::Request>(bytes);
});
