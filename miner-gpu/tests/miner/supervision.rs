//! The pool with workers that lie, hang, crash or print what is no reply.

use std::{fs, time::Instant};

use rustix::process::{Pid, test_kill_process};
use tempfile::TempDir;
use zpu_miner_gpu::{DeviceState, DeviceStatus, MiningSettings, Pool};

use crate::support::*;

/// A worker written in shell. It answers `info`, then does as told for each job and each spot
/// check, with the job's first nonce in `$nonce`. Every start appends its process id to a file.
struct Script(TempDir);

impl Script {
    fn new(on_job: &str, on_digest: &str) -> Self {
        let script = Self(TempDir::new().unwrap());
        let text = format!(
            r#"cd "$(dirname "$0")"; echo $$ >> pids; zeros={zeros}
            finish() {{ echo '{{"event":"done","attempts":"1","elapsed_s":0.1}}'; }}
            found() {{ echo '{{"event":"found","nonce":"'$1'","digest":"'$2'"}}'; }}
            while read -r line; do
                nonce=${{line#*nonce_start\":\"}}; nonce=${{nonce%%\"*}}
                case $line in
                *'"info"'*) echo '{{"event":"info","backend":"sh","impl":"sh","protocol":1}}' ;;
                *'"job"'*) {on_job} ;;
                *'"digest"'*) {on_digest} ;;
                *) echo "a request that was not announced" ;;
                esac
            done"#,
            zeros = "0".repeat(64),
        );
        fs::write(script.0.path().join("worker.sh"), text).unwrap();
        script
    }

    fn command(&self) -> String {
        format!("sh '{}'", self.0.path().join("worker.sh").display())
    }

    fn pids(&self) -> Vec<Pid> {
        let text = fs::read_to_string(self.0.path().join("pids")).unwrap_or_default();
        text.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect()
    }
}

/// Whether the process is gone, or only waits for an init that is slow to collect it.
fn has_ended(pid: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    test_kill_process(pid).is_err() || stat.contains(") Z ")
}

/// The first device's status, once it is in `state`.
fn reaches(pool: &Pool, state: DeviceState) -> DeviceStatus {
    let mut device = DeviceStatus::default();
    eventually(|| {
        device = pool.status().devices.swap_remove(0);
        device.state == state
    });
    assert_eq!(device.attempts_per_s, 0.0);
    device
}

#[test]
fn a_liar_is_stopped_and_nothing_of_its_is_submitted() {
    let wrong_digests = r#"echo '{"event":"digests","digests":["'$zeros'","'$zeros'"]}'"#;
    for (on_job, on_digest, cause) in [
        ("found $nonce $zeros", ":", "wrong digest"),
        ("found $nonce $(echo $zeros | tr 0 f)", ":", "misses the target"),
        ("finish", wrong_digests, "wrong digest"),
    ] {
        let script = Script::new(on_job, on_digest);
        let (pool, solutions) = accepting(&exec(&[&script.command()]));
        assert!(pool.has_workers());
        pool.set_work(Some(work(1, 8)));
        let device = reaches(&pool, DeviceState::Stopped);
        assert!(device.last_error.as_ref().unwrap().contains(cause), "{device:?}");
        assert_eq!((device.errors, pool.has_workers()), (1, false));
        eventually(|| has_ended(script.pids()[0]));
        assert!(solutions.try_recv().is_err());
        assert_eq!(script.pids().len(), 1);
    }
}

#[test]
fn each_kind_of_failure_is_named() {
    for (on_job, cause) in [
        ("echo 'out of memory' >&2; exit 3", "exit status: 3): out of memory"),
        ("kill -SEGV $$", "SIGSEGV"),
        ("echo 'Mining at 9000 H/s!'", "printed `Mining at 9000 H/s!`"),
        ("printf '\\377\\376\\n'", "instead of a reply"),
        (r#"echo '{"event":"error","message":"no such device"}'"#, "no such device"),
        (r#"echo '{"event":"digests","digests":[]}'"#, "out of turn"),
        (r#"echo '{"event":"done","attempts":0}'"#, "without an attempt"),
        ("found 0 $zeros", "outside its job"),
    ] {
        let script = Script::new(on_job, ":");
        let (pool, _) = accepting(&exec(&[&script.command()]));
        pool.set_work(Some(work(1, 8)));
        let device = reaches(&pool, DeviceState::Failed);
        assert!(device.last_error.as_ref().unwrap().contains(cause), "{device:?}");
        assert!(pool.has_workers());
    }
}

#[test]
fn a_hung_worker_is_killed_with_its_children_and_restarted() {
    for on_job in [
        "sleep 600 & echo $! >> pids; wait",
        r#"while echo '{"event":"chatter"}'; do sleep 0.1; done"#,
    ] {
        let script = Script::new(on_job, ":");
        let quick = MiningSettings {
            worker_timeout: Some(0.5),
            job_secs: Some(0.01),
            ..exec(&[&script.command()])
        };
        let (pool, _) = accepting(&quick);
        pool.set_work(Some(work(1, 8)));
        assert!(reaches(&pool, DeviceState::Failed).last_error.unwrap().contains("hung"));
        let first = script.pids();
        eventually(|| first.iter().all(|&pid| has_ended(pid)) && script.pids().len() > first.len());
        drop(pool);
        eventually(|| script.pids().into_iter().all(has_ended));
    }
}

#[test]
fn a_crashing_worker_backs_off_while_another_mines_and_then_recovers() {
    let folder = TempDir::new().unwrap();
    let dir = folder.path().display();
    let began = Instant::now();
    let flaky = format!(
        r#"sh -c "echo >> '{dir}/starts'; [ $(wc -l < '{dir}/starts') -gt 2 ] && exec {}""#,
        honest()
    );
    let (pool, solutions) = accepting(&exec(&[&flaky, &honest()]));
    mine(&pool, &solutions, 2, 6);
    pool.set_work(Some(endless(9)));
    eventually(|| pool.status().devices[0].attempts_per_s > 0.0);
    assert!(began.elapsed().as_secs() >= 3, "waits of one second, then two");
    let devices = pool.status().devices;
    assert_eq!(
        (devices[0].state, devices[0].errors, devices[1].errors),
        (DeviceState::Mining, 2, 0)
    );
}

#[test]
fn bench_and_selftest_fail_a_liar() {
    let digests = r#"count=$(echo "${line#*nonces}" | tr -cd , | wc -c); list='"'$zeros'"'
        for _ in $(seq "$count"); do list=$list',"'$zeros'"'; done
        echo '{"event":"digests","digests":['$list']}'"#;
    let script = Script::new("found $nonce $zeros; finish", digests);
    let bench =
        miner(&["bench", "--profile", "dev", "--seconds", "0.01", "--exec", &script.command()]);
    assert_eq!((bench.status.code(), bench.stdout.len()), (Some(1), 0));
    assert!(stderr(&bench).contains("differ from the CPU's"), "{}", stderr(&bench));
    let selftest = json(&miner(&["selftest", "--json", "--exec", &script.command()]), 1);
    assert_eq!((&selftest["passed"], &selftest["wide_last_layer"]), (&268.into(), &false.into()));
}

#[test]
fn bringup_writes_a_line_for_each_worker_that_fails() {
    let script = Script::new(":", "exit 7");
    let out = tempfile::NamedTempFile::new().unwrap();
    let path = out.path().to_str().unwrap();
    let output = miner(&[
        "bringup",
        "--json",
        "--out",
        path,
        "--exec",
        &script.command(),
        "--exec",
        "/no/such/miner",
    ]);
    assert_eq!(json(&output, 1)["failed"], 2);
    let text = fs::read_to_string(path).unwrap();
    assert_eq!(text.lines().filter(|line| line.contains(r#""ok":false"#)).count(), 2);
    assert!(text.contains("exit status: 7") && text.contains("/no/such/miner"));
}

#[test]
fn an_outside_worker_inherits_no_secret() {
    let script = Script::new(":", "env > environment; exit 1");
    let output = std::process::Command::new(MINER)
        .args(["selftest", "--exec", &script.command()])
        .env("ZPU_PASSPHRASE", "hunter2")
        .env("ZPU_NEW_PASSPHRASE", "hunter2")
        .env("ZPU_NODE", "https://rig:hunter2@localhost")
        .env("CUDA_VISIBLE_DEVICES", "3")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    let environment = fs::read_to_string(script.0.path().join("environment")).unwrap();
    assert!(environment.contains("CUDA_VISIBLE_DEVICES=3"));
    assert!(!environment.contains("hunter2"));
}
