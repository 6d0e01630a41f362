//! Valid blocks on top of an edit, and the two kinds of disk.

use std::{collections::BTreeMap, path::Path};

use zpu_consensus::*;
use zpu_storage::{Durability, Edit, MemoryDisk, Store, View};

pub(crate) const MINER: Address = Address([0xee; 32]);

/// The dev chain with every attempt winning.
pub(crate) fn params() -> Params {
    let spec = zpu_genesis::dev();
    Params::new(ChainSpec { base_difficulty: 1, half_life_ms: 0, epoch_length: 1 << 20, ..spec })
        .unwrap()
}

pub(crate) fn address(key: u32) -> Address {
    zpu_genesis::dev_key(key).address()
}

pub(crate) fn on_both_disks(test: impl Fn(&Store, &Params)) {
    let folder = tempfile::tempdir().unwrap();
    let params = params();
    test(&Store::in_memory(&MemoryDisk::default(), &params).unwrap(), &params);
    test(&Store::open(folder.path(), &params).unwrap(), &params);
}

/// A child of the tip with a transfer for each `(sending key, recipient, amount)`.
pub(crate) fn next_block(
    params: &Params,
    view: &View,
    transfers: &[(u32, Address, u64)],
) -> VerifiedBlock {
    next_block_with(params, view, transfers, |_| ())
}

pub(crate) fn next_block_with(
    params: &Params,
    view: &View,
    transfers: &[(u32, Address, u64)],
    change: fn(&mut Header),
) -> VerifiedBlock {
    let mut nonces = BTreeMap::new();
    let sign = |&(key, to, amount): &(u32, Address, u64)| {
        let nonce = nonces.entry(key).or_insert(view.account(&address(key)).unwrap().nonce);
        *nonce += 1;
        zpu_genesis::dev_key(key)
            .transfer(&params.genesis().hash, Terms { to, amount, fee: 1, nonce: *nonce - 1 })
    };
    let transactions: Vec<_> = transfers.iter().map(sign).collect();

    let parent = view.tip();
    let mut accumulator = view.accumulator().unwrap();
    let mut changes = Changes::load(&transactions, Some(MINER), |it| view.accounts(it)).unwrap();
    let earned = changes.transfer(&transactions).unwrap() + params.reward(parent.height() + 1);
    let before = changes.get(&MINER).unwrap();
    accumulator.apply(&changes);
    accumulator.apply(&[Change {
        address: MINER,
        before,
        after: before.credited(earned).unwrap(),
    }]);
    let mut header = Header {
        version: params.rules(parent.height() + 1).version,
        height: parent.height() + 1,
        parent: parent.hash,
        tx_root: merkle::root(&Transaction::ids(&transactions)),
        state_root: accumulator.root(),
        miner: MINER,
        timestamp_ms: parent.header.timestamp_ms + 1000,
        ..parent.header
    };
    change(&mut header);

    static EPOCH: std::sync::OnceLock<zpu_pow::Epoch> = std::sync::OnceLock::new();
    let mut branch = Branch::at(params, view, &parent.hash).unwrap().unwrap();
    let linked = branch.extend(params, &header, u64::MAX).unwrap();
    let seed = params.epoch_seed(&linked.anchor);
    let epoch = EPOCH.get_or_init(|| zpu_pow::Epoch::new(params.pow_profile, seed));
    let proven = prove(params, epoch, &[linked]).remove(0).unwrap();
    VerifiedBlock::check(params, proven, transactions, |_| Vec::new()).unwrap()
}

pub(crate) fn connect(params: &Params, edit: &mut Edit, block: &VerifiedBlock) {
    edit.store(block);
    edit.apply(params, block.entry(), block.transactions(), block.ids()).unwrap().unwrap();
}

/// Commits a child of the tip.
pub(crate) fn extend(
    store: &Store,
    params: &Params,
    transfers: &[(u32, Address, u64)],
) -> VerifiedBlock {
    let mut edit = store.edit().unwrap();
    let block = next_block(params, &edit, transfers);
    connect(params, &mut edit, &block);
    store.commit(edit, Durability::Lazy).unwrap();
    block
}

/// A few transfers among funded accounts, new ones and the miner, some of them of nothing.
pub(crate) fn random_transfers(random: &mut fastrand::Rng) -> Vec<(u32, Address, u64)> {
    let count = random.usize(..6);
    let transfer = |_| {
        let to = [address(random.u32(..4)), Address([random.u8(..); 32]), MINER];
        (random.u32(..4), to[random.usize(..3)], random.u64(..3))
    };
    (0..count).map(transfer).collect()
}

/// Every file in a folder, with its bytes.
pub(crate) fn contents(folder: &Path) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let paths = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}
