//! The ZPU node.
