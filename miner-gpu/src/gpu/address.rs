//! A card's place on the PCI bus, by which cards are told apart and numbered.

/// Addresses sort as `lspci` and `nvidia-smi` list them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BusAddress {
    domain: u32,
    bus: u8,
    device: u8,
    function: u8,
}

impl BusAddress {
    /// Reads `0000:1b:00.0`. Drivers write the domain with four digits or with eight.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (domain, rest) = text.split_once(':')?;
        let (bus, rest) = rest.split_once(':')?;
        let (device, function) = rest.split_once('.')?;
        Some(Self {
            domain: u32::from_str_radix(domain, 16).ok()?,
            bus: u8::from_str_radix(bus, 16).ok()?,
            device: u8::from_str_radix(device, 16).ok()?,
            function: u8::from_str_radix(function, 16).ok()?,
        })
    }

    pub(crate) fn without_domain(self) -> Self {
        Self { domain: 0, ..self }
    }
}
