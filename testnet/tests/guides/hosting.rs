//! `docs/hosting.md`: a host sets up a network behind nginx, and a newcomer joins it by its URL.

use std::{
    fs,
    net::TcpStream,
    process::{Child, Command},
};

use anyhow::{Context, Result, ensure};
use zpu_api::SyncState;
use zpu_consensus::{Address, amount::UNITS_PER_ZPU};
use zpu_testnet::{PATIENCE, wait_for_condition, wait_until};

use crate::guide::{Guide, Machine, free_address};

const PAYEE: Address = Address([7; 32]);
/// It stands in for an authority's.
const MAKE_CERTIFICATE: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
    -nodes -days 1 -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 \
    -addext basicConstraints=critical,CA:FALSE -keyout privkey.pem -out fullchain.pem";

/// An nginx process, which is killed when this is dropped.
struct Nginx(Child);

impl Nginx {
    /// Runs one `server` block, which listens on `address`, in the host's home folder.
    fn start(host: &Machine, server: &str, address: &str) -> Result<Self> {
        let program = std::env::var("NGINX").context("NGINX names nginx: run scripts/test")?;
        ensure!(server.matches("listen ").count() == 1 && server.contains(address), "{server}");
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|name| format!("{name}_temp_path {name};\n"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}\n\
             http {{ access_log off;\n{folders}{server}}}"
        );
        fs::write(host.path("nginx.conf"), config)?;
        let mut command = Command::new(program);
        command.arg("-p").arg(host.path("")).args(["-c", "nginx.conf", "-e", "nginx.log"]);
        // To nginx itself, this variable lists inherited sockets.
        command.env_remove("NGINX");
        let mut nginx = Self(command.spawn()?);
        wait_for_condition("nginx to listen", PATIENCE, || {
            ensure!(
                nginx.0.try_wait()?.is_none(),
                "{:?}",
                fs::read_to_string(host.path("nginx.log"))
            );
            Ok(TcpStream::connect(address).is_ok())
        })?;
        Ok(nginx)
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        // This fails only if the process is gone already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs the nginx that scripts/test finds"]
fn nginx_lets_a_newcomer_join_get_coins_and_pay_with_only_the_url() -> Result<()> {
    let host = Machine::new()?;
    let front = free_address()?;
    let faucet = free_address()?;
    let mut guide = Guide::open("hosting.md")?;
    let quick = "--out community.toml --profile dev --block-time 0.1 --attempts-per-s 100";
    guide.replace("--out community.toml", quick);
    guide.replace("https://testnet.example.org", format!("https://{front}"));
    guide.replace("testnet.example.org:9440", &host.listen);
    guide.replace("/etc/letsencrypt/live/testnet.example.org/", host.path("").display());
    guide.replace("listen 443", format!("listen {front}"));
    guide.replace("127.0.0.1:9445", free_address()?);
    guide.replace("127.0.0.1:9460", &faucet);
    guide.replace("ADDRESS", PAYEE);

    for command in ["host.wallet", "faucet.key", "steward.key", "genesis new"] {
        host.run(&guide.next(command)?)?;
    }
    let _node = host.start_node(&guide.next("--explorer")?)?;
    let _steward = host.start(&guide.next("checkpoint follow")?)?;
    let serving = host.start(&guide.next("faucet serve")?)?;
    wait_until("the faucet", || TcpStream::connect(&faucet).is_ok())
        .with_context(|| serving.log())?;
    host.run(MAKE_CERTIFICATE)?;
    let _nginx = Nginx::start(&host, &guide.block("nginx", "server {")?, &front)?;

    let mut newcomer = Machine::new()?;
    newcomer.run(&guide.next("wallet new")?)?;
    let join = guide.next("zpu-node --chain https://")?;
    let distrust = newcomer.run(&format!("{join} genesis show")).unwrap_err().to_string();
    assert!(distrust.contains("certificate") && distrust.contains("--ca-file"), "{distrust}");
    newcomer.set("ZPU_CA_FILE", host.path("fullchain.pem").display());
    let _joined = newcomer.start_node(&join)?;
    newcomer.wait("sync", |status| status.sync == SyncState::Synced)?;
    newcomer.run(&guide.next("faucet get")?)?;
    let paid_at = host.api.status()?.height;
    newcomer.wait("the faucet's block", |status| status.height >= paid_at)?;
    newcomer.run(&guide.next("zpu-cli send")?)?;
    assert_eq!(host.api.account(&PAYEE)?.balance, UNITS_PER_ZPU);
    let height = host.api.status()?.height;
    newcomer.wait("the payment to be final", |status| status.final_height >= Some(height))?;

    let mut counter = Machine::new()?;
    counter.set("ZPU_CA_FILE", host.path("fullchain.pem").display());
    let census = counter.run(&guide.next("census")?)?;
    for machine in [&host, &newcomer] {
        assert!(census.contains(&machine.api.status()?.peer_id), "{census}");
    }
    guide.finish()
}
