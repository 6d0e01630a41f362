//! The pool and `zpu-miner`, driven as their users drive them.

mod commands;
#[cfg(target_os = "linux")]
mod deploy;
#[cfg(target_os = "linux")]
mod drivers;
#[cfg(target_os = "linux")]
mod kit;
mod outside;
mod pool;
mod serve;
#[cfg(unix)]
mod supervision;
mod support;
#[cfg(target_os = "linux")]
mod vulkan;
mod wgpu;
