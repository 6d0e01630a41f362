//! The pool with workers that behave.

use std::{
    collections::HashSet,
    sync::{Mutex, mpsc},
    time::{Duration, Instant},
};

use zpu_miner_gpu::{
    DeviceState, Error, FoundBlockState, MiningSettings, Pool, PoolStatus, Verdict, Work,
};

use crate::support::*;

#[test]
fn the_cpu_mines_across_epochs_at_any_difficulty() {
    for bits in [0, 10] {
        let (pool, solutions) = accepting(&cpu());
        mine(&pool, &solutions, 5, bits);
        eventually(|| pool.status().devices[0].state == DeviceState::Idle);
        let status = pool.status();
        assert_eq!((status.rejected, status.devices[0].errors, status.attempts_per_s), (0, 0, 0.0));
        assert_eq!((status.found[0].height, status.found[0].hash), (5, block_hash(5)));
        let json = serde_json::to_string(&status.found).unwrap();
        assert_eq!(
            PoolStatus { found: serde_json::from_str(&json).unwrap(), ..status.clone() },
            status
        );
    }
}

#[test]
fn exec_workers_mine_side_by_side_and_are_spot_checked() {
    let (pool, solutions) = accepting(&exec(&[&honest(), &honest()]));
    pool.set_work(Some(endless(0)));
    eventually(|| {
        pool.status()
            .devices
            .iter()
            .all(|device| device.spot_checks >= 2 && device.attempts_per_s > 0.0)
    });
    mine(&pool, &solutions, 3, 8);
    assert!(pool.status().devices.iter().all(|device| device.errors == 0));
}

#[test]
#[cfg(unix)]
fn a_worker_is_sent_what_it_announces_and_a_new_tip_cancels_its_jobs() {
    // This worker only writes down its requests, so its jobs stay open.
    let file = tempfile::NamedTempFile::new().unwrap();
    let info = r#"{"event":"info","protocol":1,"extensions":["cancel","prepare"]}"#;
    let words = [
        "sh",
        "-c",
        r#"read -r line; echo "$0"; cat > "$1"; :"#,
        info,
        file.path().to_str().unwrap(),
    ];
    let settings = MiningSettings {
        spot_check: Some(0),
        worker_timeout: Some(600.0),
        ..exec(&[&shlex::try_join(words).unwrap()])
    };
    let (pool, _) = accepting(&settings);
    let requests = |count| {
        let text = || std::fs::read_to_string(&file).unwrap();
        eventually(|| text().matches('\n').count() >= count);
        text()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<serde_json::Value>>()
    };
    pool.set_work(Some(work(2, 8)));
    requests(3);
    pool.set_work(Some(Work { id: 1, next_epoch_seed: Some([9; 32]), ..work(2, 8) }));
    requests(4);
    pool.set_work(Some(Work { next_epoch_seed: None, ..work(3, 8) }));
    requests(7);
    pool.set_work(None);
    let all = requests(8);
    let commands: Vec<_> = all.iter().map(|request| request["cmd"].as_str().unwrap()).collect();
    assert_eq!(commands, ["job", "job", "prepare", "prepare", "cancel", "job", "job", "cancel"]);
    assert_eq!(all[3]["epoch_seed"], "09".repeat(32));
    assert_eq!(all[5]["challenge"], hex::encode(work(3, 8).challenge));
    assert!(all[0].get("label").is_none());
    let number =
        |job: usize, field: &str| all[job][field].as_str().unwrap().parse::<u64>().unwrap();
    for (job, next) in [(0, 1), (1, 5), (5, 6)] {
        assert_eq!(
            number(job, "nonce_start") + number(job, "nonce_count"),
            number(next, "nonce_start")
        );
    }
}

#[test]
fn a_refresh_keeps_solutions_good_and_a_new_parent_makes_them_stale() {
    let (sender, solutions) = mpsc::channel();
    let (verdicts, gate) = mpsc::channel();
    let gate = Mutex::new(gate);
    let submit = move |solution| {
        let _ = sender.send(solution);
        gate.lock().unwrap().recv().unwrap_or(Verdict::Stale)
    };
    let pool = Pool::launch(&cpu(), submit).unwrap();
    let first = work(1, 0);
    pool.set_work(Some(first.clone()));
    assert_eq!(solutions.recv_timeout(PATIENCE).unwrap().work_id, first.id);
    // The worker had two jobs in hand, so a second winner is queued behind the blocked submission.
    eventually(|| pool.status().attempts >= 2);
    pool.set_work(Some(Work { id: 999, ..endless(1) }));
    verdicts.send(Verdict::Rejected { reason: "too late for tea".into() }).unwrap();
    assert_eq!(solutions.recv_timeout(PATIENCE).unwrap().work_id, first.id);
    let status = pool.status();
    assert_eq!(status.rejected, 1);
    assert!(status.devices[0].last_error.as_ref().unwrap().contains("too late for tea"));

    // While that submission is blocked, winners of another tip queue up, and then go stale.
    pool.set_work(Some(work(2, 0)));
    eventually(|| pool.status().stale > status.stale + 1);
    let overflowed = pool.status().stale;
    pool.set_work(Some(endless(3)));
    verdicts.send(Verdict::Stale).unwrap();
    eventually(|| pool.status().stale > overflowed + 10);
    assert!(solutions.try_recv().is_err());
}

#[test]
fn two_pools_with_the_same_work_try_different_nonces() {
    let nonces: HashSet<u64> = (0..4)
        .map(|_| {
            let (pool, solutions) = accepting(&cpu());
            pool.set_work(Some(work(1, 0)));
            solutions.recv_timeout(PATIENCE).unwrap().nonce >> 24
        })
        .collect();
    assert_eq!(nonces.len(), 4);
}

#[test]
fn an_orphaned_block_is_shown_and_can_come_back() {
    let (pool, solutions) = accepting(&cpu());
    mine(&pool, &solutions, 2, 4);
    eventually(|| pool.status().found[0].height == 2);
    pool.review_found(|height, hash| height == 1 && *hash == block_hash(1));
    let status = pool.status();
    let orphans = status.found.iter().filter(|block| block.fate == FoundBlockState::Orphaned);
    assert!(orphans.clone().all(|block| block.height == 2));
    assert!(status.orphaned >= 1 && status.orphaned == orphans.count() as u64);
    pool.review_found(|_, _| true);
    assert_eq!(pool.status().orphaned, 0);
}

#[test]
fn a_pool_that_cannot_start_says_why() {
    let start =
        |settings: MiningSettings| Pool::launch(&settings, |_| Verdict::Stale).err().unwrap();
    assert!(start(exec(&["/no/such/miner --fast"])).to_string().contains("/no/such/miner"));
    assert!(matches!(start(MiningSettings { threads: Some(0), ..cpu() }), Error::Usage(_)));
}

#[test]
fn work_of_an_unknown_profile_pauses_the_pool() {
    let (pool, _) = accepting(&cpu());
    let mut work = work(1, 0);
    work.profile.hidden = u32::MAX;
    pool.set_work(Some(work));
    assert!(!pool.status().mining);
}

#[test]
fn workers_together_never_get_ahead_of_the_limit_on_their_rate() {
    let limit = 200.0;
    let settings = MiningSettings { max_rate: Some(limit), ..exec(&[&honest(), &honest()]) };
    let (pool, solutions) = accepting(&settings);
    let began = Instant::now();
    pool.set_work(Some(endless(0)));
    eventually(|| {
        let status = pool.status();
        // A slow machine only makes this easier to meet. The second is for the jobs in hand.
        assert!(status.attempts as f64 <= limit * (began.elapsed().as_secs_f64() + 1.0));
        status.attempts >= 400 && status.devices.iter().all(|device| device.attempts > 0)
    });
    mine(&pool, &solutions, 2, 4);
}

#[test]
fn limits_that_need_a_card_are_said_to_be_unenforced_on_the_cpu() {
    let settings = MiningSettings { core_clock: vec![1500], pause_when_busy: Some(true), ..cpu() };
    let (pool, _) = accepting(&settings);
    eventually(|| pool.status().warnings.len() == 2);
    let warnings = pool.status().warnings;
    assert!(warnings[0].contains("--pause-when-busy is not enforced"), "{warnings:?}");
    assert!(warnings[1].contains("--core-clock is not enforced"), "{warnings:?}");
}

#[test]
fn a_paused_pool_makes_no_attempt_on_new_work_until_it_is_resumed() {
    let (pool, solutions) = accepting(&cpu());
    pool.set_work(Some(endless(0)));
    eventually(|| pool.status().attempts > 0);
    pool.set_paused(true);
    eventually(|| pool.status().devices[0].state == DeviceState::Idle);
    let paused = pool.status();
    assert!(paused.paused && !paused.mining);
    assert_eq!(paused.devices[0].detail.as_deref(), Some("paused by the operator"));

    // Any attempt would win this.
    pool.set_work(Some(work(1, 0)));
    assert!(solutions.recv_timeout(Duration::from_millis(300)).is_err());
    assert_eq!(pool.status().attempts, paused.attempts);

    pool.set_paused(false);
    assert_eq!(solutions.recv_timeout(PATIENCE).unwrap().height, 1);
    assert_eq!(pool.status().devices[0].detail, None);
}
