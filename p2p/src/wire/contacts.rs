//! The addresses that one node gives another.

use borsh::{BorshDeserialize, BorshSerialize};
use libp2p::{Multiaddr, PeerId};
use zpu_consensus::{RuleError, encode};

use super::list::at_most;
use crate::limits::{MAX_ADDRESS_SIZE, MAX_CONTACTS, MAX_PEER_ADDRESSES};

/// The length that comes before each list, id and address.
const LENGTH_SIZE: usize = size_of::<u32>();
/// An id is given as much room as an address.
const MAX_PART_SIZE: usize = LENGTH_SIZE + MAX_ADDRESS_SIZE;
/// An id, and a full list of addresses.
const MAX_CONTACT_SIZE: usize = MAX_PART_SIZE + LENGTH_SIZE + MAX_PEER_ADDRESSES * MAX_PART_SIZE;

/// A peer, and where it can be dialled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contact {
    /// Its id.
    pub peer: PeerId,
    /// Its addresses, without the id at their end.
    pub addresses: Vec<Multiaddr>,
}

/// A contact as it is sent. Its parts are plain bytes, so that one of an unknown kind can be
/// skipped.
#[derive(BorshSerialize, BorshDeserialize)]
struct RawContact {
    peer: Vec<u8>,
    addresses: Vec<Vec<u8>>,
}

/// The answer to a request for addresses, which is itself empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contacts {
    /// The answerer has no slot for the asker, and is about to close the connection.
    pub is_full: bool,
    /// Some of the peers that it has met.
    pub peers: Vec<Contact>,
}

impl Contacts {
    /// The size of the largest: the flag, and a full list.
    pub(crate) const MAX_SIZE: usize = 1 + LENGTH_SIZE + MAX_CONTACTS * MAX_CONTACT_SIZE;

    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let raw = |contact: &Contact| RawContact {
            peer: contact.peer.to_bytes(),
            addresses: contact.addresses.iter().map(Multiaddr::to_vec).collect(),
        };
        let listed: Vec<RawContact> = self.peers.iter().map(raw).collect();
        encode(&(self.is_full, listed))
    }

    /// Decodes an answer within the limits. An id or an address of an unknown kind is left out, and
    /// whatever follows the list is ignored.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        at_most("bytes of addresses", bytes.len(), 2 * Self::MAX_SIZE)?;
        let is_full = bool::deserialize(&mut bytes)?;
        let listed = Vec::<RawContact>::deserialize(&mut bytes)?;
        at_most("peers", listed.len(), MAX_CONTACTS)?;
        let mut peers = Vec::new();
        for raw in listed {
            at_most("addresses of one peer", raw.addresses.len(), MAX_PEER_ADDRESSES)?;
            let Ok(peer) = PeerId::from_bytes(&raw.peer) else { continue };
            let addresses = raw
                .addresses
                .into_iter()
                .filter(|address| address.len() <= MAX_ADDRESS_SIZE)
                .filter_map(|address| Multiaddr::try_from(address).ok())
                .collect();
            peers.push(Contact { peer, addresses });
        }
        Ok(Self { is_full, peers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_back_and_refuses_more_than_the_limits() {
        let address = "/ip4/192.0.2.1/tcp/1".parse().unwrap();
        let contact = Contact { peer: PeerId::random(), addresses: vec![address] };
        let of = |count| Contacts { is_full: true, peers: vec![contact.clone(); count] };
        assert_eq!(
            Contacts::decode(&[of(MAX_CONTACTS).encode(), vec![1]].concat()),
            Ok(of(MAX_CONTACTS))
        );
        assert!(Contacts::decode(&of(MAX_CONTACTS + 1).encode()).is_err());
    }
}
