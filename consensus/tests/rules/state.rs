//! Transfers, rewards and the accumulator.

use zpu_consensus::*;

use crate::support::{Accounts, Chain, FUNDS, MINER, REWARD, address, plain_root, spec};

#[test]
fn nonces_count_up_from_zero_within_and_across_blocks() {
    let mut chain = Chain::new(spec());
    let verdict = |chain: &Chain, nonces: &[u64]| {
        chain.verdict_on(&Vec::from_iter(nonces.iter().map(|n| chain.pay(0, address(1), 1, 1, *n))))
    };
    assert_eq!(verdict(&chain, &[0, 1, 2]), "ok");
    for nonces in [&[1][..], &[0, 0], &[0, 2], &[1, 0]] {
        assert_eq!(verdict(&chain, nonces), "bad_nonce");
    }
    chain.mine(vec![chain.pay(0, address(1), 1, 1, 0)]);
    assert_eq!([0, 1, 2].map(|nonce| verdict(&chain, &[nonce])), ["bad_nonce", "ok", "bad_nonce"]);
}

#[test]
fn the_balance_covers_amount_and_fee_also_when_paying_oneself() {
    let chain = Chain::new(spec());
    for to in [address(0), address(2)] {
        let verdict = |amount, fee| chain.verdict_on(&[chain.pay(0, to, amount, fee, 0)]);
        for (amount, fee) in [(0, 0), (FUNDS, 0), (0, FUNDS), (FUNDS - 1, 1)] {
            assert_eq!(verdict(amount, fee), "ok");
        }
        for (amount, fee) in [(FUNDS + 1, 0), (0, FUNDS + 1), (FUNDS, 1), (u64::MAX, 2)] {
            assert_eq!(verdict(amount, fee), "insufficient_balance");
        }
    }
}

#[test]
fn a_credit_is_spendable_by_later_transactions_only() {
    let chain = Chain::new(spec());
    let fund = chain.pay(0, address(2), 9, 0, 0);
    let spend = chain.pay(2, address(3), 9, 0, 0);
    assert_eq!(chain.verdict_on(&[fund.clone(), spend.clone()]), "ok");
    assert_eq!(chain.verdict_on(&[spend, fund]), "insufficient_balance");
}

#[test]
fn the_miner_gets_fees_and_reward_and_spends_them_from_the_next_block() {
    let mut chain = Chain::new(spec());
    let fee = chain.pay(0, address(1), 10, 7, 0);
    let mut block = chain.block(vec![fee.clone(), chain.pay(2, address(3), 1, 0, 0)]);
    block.header = chain.seal(Header { miner: address(2), ..block.header }, true);
    assert_eq!(chain.verdict(&block), "insufficient_balance");

    chain.mine(vec![fee]);
    let balances = [address(0), address(1), MINER].map(|it| chain.account(it).balance);
    assert_eq!(balances, [FUNDS - 17, FUNDS + 10, REWARD + 7]);
}

#[test]
fn an_account_exists_once_it_has_a_balance_or_a_nonce() {
    let mut chain = Chain::new(spec());
    chain.mine(vec![chain.pay(5, address(6), 0, 0, 0), chain.pay(0, address(1), FUNDS, 0, 0)]);
    let exists = [0, 5, 6].map(|key| chain.account(address(key)).exists());
    assert_eq!(exists, [true, true, false]);
}

#[test]
fn a_credit_or_a_fee_total_past_64_bits_is_invalid() {
    let with_balance = |address, balance| {
        let mut chain = Chain::new(spec());
        chain.set(address, Account { balance, nonce: 0 });
        chain
    };
    for (more, expected) in [(0, "ok"), (1, "overflow")] {
        let chain = with_balance(address(2), u64::MAX - 5);
        assert_eq!(chain.verdict_on(&[chain.pay(0, address(2), 5 + more, 0, 0)]), expected);

        let chain = with_balance(MINER, u64::MAX - REWARD - 5);
        assert_eq!(chain.verdict_on(&[chain.pay(0, address(2), 0, 5 + more, 0)]), expected);

        let chain = with_balance(address(2), u64::MAX);
        let fees = |second| [chain.pay(2, MINER, 0, !REWARD, 0), chain.pay(0, MINER, 0, second, 0)];
        assert_eq!(chain.verdict_on(&fees(more)), expected);
        assert_eq!(chain.verdict_on(&fees(REWARD + 1)), "overflow");
    }
}

#[test]
fn the_reward_halves_after_each_interval_down_to_the_tail() {
    let spec = ChainSpec { initial_reward: 101, halving_interval: 3, tail_reward: 20, ..spec() };
    let rewards = [1, 3, 4, 6, 7, 9, 10, u64::MAX].map(|height| spec.reward(height));
    assert_eq!(rewards, [101, 101, 50, 50, 25, 25, 20, 20]);

    let spec = ChainSpec { initial_reward: 1 << 39, halving_interval: 1, tail_reward: 0, ..spec };
    assert_eq!([40, 41, 64, 65, 66].map(|height| spec.reward(height)), [1, 0, 0, 0, 0]);
}

#[test]
fn the_accumulator_equals_a_plain_sum_after_changes_of_any_size() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut accumulator = Accumulator::default();
    let mut accounts = Accounts::new();
    for count in [0u16, 1, 2, 3, 4, 5, 9, 255, 256, 257, 700, 300, 3] {
        let change = |index: u16| {
            let address = Address(Hash::tagged("address", &[&index.to_le_bytes()]).0);
            let before = accounts.get(&address).copied().unwrap_or_default();
            let fresh = Account { balance: random.u64(..), nonce: random.u64(..3) };
            let after = [before, Account::default(), fresh, fresh][random.usize(..4)];
            accounts.insert(address, after);
            Change { address, before, after }
        };
        accumulator.apply(&Vec::from_iter((0..count).map(change)));
        assert_eq!(accumulator.root(), plain_root(&accounts), "{count} changes");
    }
    let remove = |(&address, &before)| Change { address, before, after: Account::default() };
    accumulator.apply(&Vec::from_iter(accounts.iter().map(remove)));
    assert_eq!(accumulator, Accumulator::default());
}
