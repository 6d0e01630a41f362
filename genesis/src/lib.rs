//! ZPU's built-in chain specs, and specs as TOML.
