//! The bytes that are hashed, signed, stored and sent.

/// The borsh encoding of a value.
pub fn encode(value: &impl borsh::BorshSerialize) -> Vec<u8> {
    // `borsh::to_vec` reserves a kilobyte, however small the value.
    let mut bytes = Vec::with_capacity(borsh::object_length(value).unwrap_or(0));
    value.serialize(&mut bytes).expect("writing to a Vec fails only for a list of 2^32 items");
    bytes
}
