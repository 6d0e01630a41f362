//! The `vulkan-int8` path, on a software adapter.
