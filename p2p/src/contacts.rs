//! The addresses that one node gives another.

use borsh::BorshDeserialize;
use libp2p::{Multiaddr, PeerId};
use zpu_consensus::{RuleError, encode};

use crate::{
    limits::{MAX_ADDRESS_SIZE, MAX_CONTACTS, MAX_PEER_ADDRESSES},
    wire::at_most,
};

/// A peer, and where it can be dialled.
pub type Contact = (PeerId, Vec<Multiaddr>);

/// The answer to a request for addresses, which is itself empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contacts {
    /// The answerer has no slot for the asker, and is about to close the connection.
    pub is_full: bool,
    /// Some of the peers that it has met.
    pub peers: Vec<Contact>,
}

impl Contacts {
    /// The size of the largest.
    pub(crate) const MAX_SIZE: usize =
        5 + MAX_CONTACTS * (4 + (1 + MAX_PEER_ADDRESSES) * (4 + MAX_ADDRESS_SIZE));

    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let as_bytes = |(peer, addresses): &Contact| {
            (peer.to_bytes(), Vec::from_iter(addresses.iter().map(Multiaddr::to_vec)))
        };
        encode(&(self.is_full, Vec::from_iter(self.peers.iter().map(as_bytes))))
    }

    /// Decodes an answer within the limits. An id or an address of an unknown kind is left out, and
    /// whatever follows the list is ignored.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        at_most("bytes of addresses", bytes.len(), 2 * Self::MAX_SIZE)?;
        let (is_full, listed) = <(bool, Vec<(Vec<u8>, Vec<Vec<u8>>)>)>::deserialize(&mut bytes)?;
        at_most("peers", listed.len(), MAX_CONTACTS)?;
        let mut peers = Vec::new();
        for (id, addresses) in listed {
            at_most("addresses of one peer", addresses.len(), MAX_PEER_ADDRESSES)?;
            let short = addresses.into_iter().filter(|address| address.len() <= MAX_ADDRESS_SIZE);
            let addresses = short.filter_map(|address| address.try_into().ok()).collect();
            peers.extend(PeerId::from_bytes(&id).ok().map(|peer| (peer, addresses)));
        }
        Ok(Self { is_full, peers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_back_and_refuses_more_than_the_limits() {
        let contact = (PeerId::random(), vec!["/ip4/192.0.2.1/tcp/1".parse().unwrap()]);
        let of = |count| Contacts { is_full: true, peers: vec![contact.clone(); count] };
        assert_eq!(
            Contacts::decode(&[of(MAX_CONTACTS).encode(), vec![1]].concat()),
            Ok(of(MAX_CONTACTS))
        );
        assert!(Contacts::decode(&of(MAX_CONTACTS + 1).encode()).is_err());
    }
}
