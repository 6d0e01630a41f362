//! Joins what each interface lists into one entry for each card, so that none is mined twice.

use crate::{engine::Api, gpu::Gpu};

/// Adds what wgpu or Vulkan lists to the cards that are known so far. `may_be_hidden` says whether
/// a variable may be hiding some of a vendor's cards from the vendor's own interface.
pub(super) fn pair(cards: &mut Vec<Gpu>, listed: Vec<Gpu>, may_be_hidden: impl Fn(u32) -> bool) {
    let mut unplaced = Vec::new();
    for device in listed {
        match cards.iter_mut().find(|card| card.shares_address_with(&device)) {
            Some(card) => join(card, device),
            None => unplaced.push(device),
        }
    }

    // Without addresses, identical cards are paired in order, one device to each. If only some of
    // them are hidden, nothing tells which device is a hidden card's, so none is paired.
    let is_ambiguous = |device: &Gpu| {
        let devices = unplaced.iter().filter(|other| other.name == device.name);
        let visible = cards.iter().filter(|card| card.api.is_native() && could_pair(card, device));
        may_be_hidden(device.vendor) && devices.count() > visible.count()
    };
    let ambiguous: Vec<bool> = unplaced.iter().map(is_ambiguous).collect();
    for (device, is_ambiguous) in unplaced.into_iter().zip(ambiguous) {
        let is_match = |card: &&mut Gpu| {
            let may_pair = !(is_ambiguous && card.api.is_native());
            // Two drivers, such as Mesa's and AMD's, may each list the card at one address.
            card.shares_address_with(&device) || (may_pair && could_pair(card, &device))
        };
        match cards.iter_mut().find(is_match) {
            Some(card) => join(card, device),
            None => cards.push(device),
        }
    }
}

/// Whether a card could be this device, and has none from the same interface yet.
fn could_pair(card: &Gpu, device: &Gpu) -> bool {
    let has_one =
        if device.api == Api::Wgpu { card.adapter.is_some() } else { card.vulkan.is_some() };
    !has_one && card.is_same_card(device)
}

/// Adds what another interface says of a card to its entry.
fn join(card: &mut Gpu, device: Gpu) {
    // Of two Vulkan drivers the first is kept, unless only the second has matrices.
    let adds_matrices = card.lacks_vulkan_int8().is_some() && device.lacks_vulkan_int8().is_none();
    if card.vulkan.is_none() || adds_matrices {
        card.vulkan = device.vulkan;
    }
    card.adapter = card.adapter.or(device.adapter);
    card.pci = card.pci.take().or(device.pci);
    card.memory_bytes = card.memory_bytes.or(device.memory_bytes);
    card.vendor = device.vendor;
    card.integrated = device.integrated;
}
