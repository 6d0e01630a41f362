//! Local ZPU networks, generators and multi-node scenarios.
