//! Transfers, their ids and their signatures.

use borsh::{BorshDeserialize, BorshSerialize, io};
use ed25519_dalek::{
    Signature, Signer, SigningKey, VerifyingKey,
    hazmat::{ExpandedSecretKey, raw_sign},
};
use sha2::Sha512;

use crate::{Address, Hash, RuleError};

const ID_TAG: &str = "zpu/tx/";
/// The tag of the only kind of transaction.
const TRANSFER: u8 = 0;
/// Everything before the signature.
const SIGNED_SIZE: usize = Transaction::SIZE - 64;

/// A transfer, the only kind of transaction. It is encoded as the first variant of an enum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    /// The sender's public key.
    pub from: Address,
    /// The recipient.
    pub to: Address,
    /// Units that the recipient gets.
    pub amount: u64,
    /// Units that the miner gets.
    pub fee: u64,
    /// How many transactions the sender made before this one.
    pub nonce: u64,
    /// The sender's signature, which is valid on one chain only.
    pub signature: [u8; 64],
}

impl Transaction {
    /// The size of an encoded transaction.
    pub const SIZE: usize = 153;

    /// Decodes exactly one transaction.
    pub fn decode(bytes: &[u8]) -> Result<Self, RuleError> {
        Ok(borsh::from_slice(bytes)?)
    }

    /// The encoded transaction.
    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        self.serialize(&mut &mut bytes[..]).expect("SIZE is the sum of the fields' sizes");
        bytes
    }

    /// The hash of all its bytes.
    pub fn id(&self) -> Hash {
        Hash::tagged(ID_TAG, &[&self.to_bytes()])
    }

    /// The id of each transaction, faster than one by one.
    pub fn ids(transactions: &[Self]) -> Vec<Hash> {
        Hash::tagged_each(ID_TAG, transactions, Self::to_bytes)
    }

    /// What the sender pays in all.
    pub fn cost(&self) -> u128 {
        u128::from(self.amount) + u128::from(self.fee)
    }

    /// Checks the signature for the chain with this genesis hash.
    pub fn verify(self, genesis: &Hash) -> Result<VerifiedTransaction, RuleError> {
        if !self.is_signed(genesis) {
            return Err(RuleError::BadSignature { index: 0 });
        }
        Ok(VerifiedTransaction { id: self.id(), transaction: self })
    }

    pub(crate) fn is_signed(&self, genesis: &Hash) -> bool {
        is_signed_by(&self.from, &self.signed_message(genesis), &self.signature)
    }

    fn signed_message(&self, genesis: &Hash) -> Vec<u8> {
        [b"zpu/sign/", &genesis.0[..], &self.to_bytes()[..SIGNED_SIZE]].concat()
    }
}

/// Rule: strict verification, one signature at a time. Batch verification gives other verdicts on
/// crafted signatures, and would split the chain.
pub(crate) fn is_signed_by(signer: &Address, message: &[u8], signature: &[u8; 64]) -> bool {
    VerifyingKey::from_bytes(&signer.0)
        .and_then(|key| key.verify_strict(message, &Signature::from_bytes(signature)))
        .is_ok()
}

impl BorshSerialize for Transaction {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        let Self { from, to, amount, fee, nonce, signature } = self;
        (TRANSFER, from, to, amount, fee, nonce, signature).serialize(writer)
    }
}

impl BorshDeserialize for Transaction {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let kind = u8::deserialize_reader(reader)?;
        if kind != TRANSFER {
            return Err(io::Error::other(format!("unknown transaction kind {kind}")));
        }
        let (from, to, amount, fee, nonce, signature) = <_>::deserialize_reader(reader)?;
        Ok(Self { from, to, amount, fee, nonce, signature })
    }
}

/// A transaction whose signature is valid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifiedTransaction {
    transaction: Transaction,
    id: Hash,
}

impl VerifiedTransaction {
    /// Its id, computed once.
    pub fn id(&self) -> Hash {
        self.id
    }
}

impl std::ops::Deref for VerifiedTransaction {
    type Target = Transaction;

    fn deref(&self) -> &Transaction {
        &self.transaction
    }
}

/// What the sender of a transfer chooses, and signs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// Who is paid.
    pub to: Address,
    /// Units that the payee gets.
    pub amount: u64,
    /// Units that the miner gets.
    pub fee: u64,
    /// How many payments the sender made before.
    pub nonce: u64,
}

impl Terms {
    /// The terms of a signed transfer.
    pub fn of(payment: &Transaction) -> Self {
        let Transaction { to, amount, fee, nonce, .. } = *payment;
        Self { to, amount, fee, nonce }
    }
}

/// The key that spends from an address. It is wiped from memory when dropped.
#[derive(Clone)]
pub struct SecretKey(SigningKey);

impl SecretKey {
    /// The key with this ed25519 seed.
    pub fn from_bytes(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// The address that it spends from.
    pub fn address(&self) -> Address {
        Address(self.0.verifying_key().to_bytes())
    }

    /// The message must start with a tag of its own, so that it cannot pass for another kind.
    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }

    /// Signs a transfer for the chain with this genesis hash.
    pub fn transfer(&self, genesis: &Hash, terms: Terms) -> Transaction {
        let unsigned = self.unsigned(terms);
        let signature = self.sign(&unsigned.signed_message(genesis));
        Transaction { signature, ..unsigned }
    }

    /// Like [`SecretKey::transfer`], but each `salt` gives another valid signature, and so another id.
    ///
    /// Ed25519 derives a signature's `r` from a secret prefix and the message. The salt is hashed
    /// into that prefix, so a salt that is known or repeated reveals nothing of the key.
    pub fn salted_transfer(&self, genesis: &Hash, terms: Terms, salt: &Hash) -> Transaction {
        let unsigned = self.unsigned(terms);
        let mut key = ExpandedSecretKey::from(self.0.as_bytes());
        key.hash_prefix = Hash::tagged("zpu/salt/", &[&key.hash_prefix, &salt.0]).0;
        let message = unsigned.signed_message(genesis);
        let signature = raw_sign::<Sha512>(&key, &message, &self.0.verifying_key()).to_bytes();
        Transaction { signature, ..unsigned }
    }

    fn unsigned(&self, terms: Terms) -> Transaction {
        let Terms { to, amount, fee, nonce } = terms;
        Transaction { from: self.address(), to, amount, fee, nonce, signature: [0; 64] }
    }
}
