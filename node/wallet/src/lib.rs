//! ZPU's wallet: keys, sheets of payments, and the payer. It neither prompts nor prints.
//!
//! Whatever pays does so through one [`Payer`](payer::Payer), a state machine without I/O. A
//! [`Session`](session::Session) runs it against a node, and a [`Record`](record::Record) lets a
//! later run resume it:
//!
//! ```text
//! node ─▶ Viewer ─ checks ─▶ View ─▶ Payer ─┬─▶ Step::Store ─▶ Record
//!                                           └─▶ Step::Send ──▶ node
//! ```
//!
//! Here the caller plays the node, which loses the payment once:
//!
//! ```
//! use zpu_api::{RELAY_FLOOR, TransactionStatus};
//! use zpu_consensus::{Address, Hash, SecretKey};
//! use zpu_wallet::{
//!     node::{BlockId, Delivery, Reservation},
//!     payer::{Consent, Intent, Payer, State, Step},
//!     view::{Holder, Place, View},
//! };
//!
//! let genesis = Hash([1; 32]);
//! let key = SecretKey::from_bytes(&[2; 32]);
//! let mut view = View {
//!     address: key.address(),
//!     tip: BlockId { height: 0, hash: genesis },
//!     final_height: None,
//!     is_synced: true,
//!     balance: 1_000_000,
//!     nonce: 0,
//!     minimum_fee: RELAY_FLOOR,
//!     fee_estimate: RELAY_FLOOR,
//!     holders: Default::default(),
//! };
//! let mut randomness = [0; 32];
//! getrandom::fill(&mut randomness).unwrap();
//!
//! let mut payer = Payer::new(genesis, view.clone());
//! let intent = payer.add(Intent::new(Address([7; 32]), 500));
//! payer.unlock(key, randomness);
//! payer.authorise(Consent { fee: RELAY_FLOOR, ..Consent::default() });
//!
//! // The nonce is to be reserved, and the signature stored, before the payment is sent.
//! payer.observe(view.clone());
//! assert!(matches!(payer.next_step(), Some(Step::Reserve(_))));
//! payer.reserved(Reservation::Granted);
//! assert!(matches!(payer.next_step(), Some(Step::Store(_))));
//! let Some(Step::Send(payment, _)) = payer.next_step() else { panic!() };
//! payer.delivered(Delivery::Accepted(TransactionStatus::Pending));
//! assert_eq!(payer.states()[intent].name(), "sent");
//!
//! // The next view lacks it, so the same bytes go again.
//! payer.observe(view.clone());
//! assert!(matches!(payer.next_step(), Some(Step::Send(again, _)) if again == payment));
//! payer.delivered(Delivery::Uncertain);
//!
//! // Only a block makes it paid.
//! view.tip = BlockId { height: 1, hash: Hash([3; 32]) };
//! view.nonce = 1;
//! view.holders.insert(0, Holder { payment, place: Place::Mined(view.tip) });
//! payer.observe(view);
//! assert!(matches!(payer.states()[intent], State::Paid { confirmations: 1, .. }));
//! ```

pub mod activity;
pub mod checks;
mod error;
pub mod fees;
pub mod keys;
pub mod node;
pub mod outgoing;
pub mod payer;
pub mod record;
pub mod session;
pub mod sheet;
pub mod view;
pub mod viewer;

pub use error::Error;
