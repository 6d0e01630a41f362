//! The node's own swarm against others like it, on loopback, where libp2p has faults to be met.

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use futures::StreamExt;
use libp2p::{
    Multiaddr, Swarm,
    autonat::{self, NatStatus, OutboundProbeEvent},
    core::transport::ListenerId,
    identify,
    multiaddr::Protocol,
    relay,
    swarm::{ConnectionId, Executor, SwarmEvent, dial_opts::DialOpts},
};
use tokio::time::timeout;
use zpu_consensus::Hash;

use super::MAX_CIRCUITS_PER_PEER;
use crate::{
    Config, Reach, SavedPeers,
    network::{
        behaviour::{self, Behaviour, BehaviourEvent},
        gossip::Topics,
        reachability::Reachability,
        reservations::{MAX_RESERVATIONS, Reservations},
        tasks::ConnectionTasks,
    },
    wire::{Response, Status},
};

type Event = SwarmEvent<BehaviourEvent>;

const PATIENCE: Duration = Duration::from_secs(120);
const SERVER: usize = 0;

/// Swarms that are driven together. The first listens, and serves as a relay.
struct Hosts {
    swarms: Vec<Swarm<Behaviour>>,
    server_address: Multiaddr,
    reservations: Reservations,
}

fn swarm(identity: u8, reservations: &Reservations) -> Swarm<Behaviour> {
    let config = Config {
        params: Arc::new(zpu_genesis::builtin("dev").unwrap()),
        identity: [identity; 32],
        listen: Vec::new(),
        external: Vec::new(),
        bootnodes: Vec::new(),
        saved: SavedPeers::default(),
        discovery: false,
        mdns: false,
        upnp: false,
        inbound_sockets: 512,
        status: Status { best_hash: Hash::ZERO, height: 0, total_work: 0 },
        responder: Arc::new(|_| Response::Busy),
    };
    let topics = Topics::new(&config.params.genesis().hash);
    behaviour::swarm(&config, &topics, reservations, &ConnectionTasks::default()).unwrap()
}

async fn listen(swarm: &mut Swarm<Behaviour>) -> Multiaddr {
    swarm.listen_on("/ip4/127.0.0.1/tcp/0".parse().unwrap()).unwrap();
    loop {
        if let SwarmEvent::NewListenAddr { address, .. } = swarm.select_next_some().await {
            return address;
        }
    }
}

impl Hosts {
    async fn new() -> Self {
        let reservations = Reservations::default();
        let mut server = swarm(0, &reservations);
        let address = listen(&mut server).await;
        server.add_external_address(address.clone());
        server.behaviour_mut().relay_server.inner.set_status(Some(relay::Status::Enable));
        let server_address = address.with(Protocol::P2p(*server.local_peer_id()));
        Self { swarms: vec![server], server_address, reservations }
    }

    /// Drives all of them until `pick` takes an event of this host.
    async fn until<T>(&mut self, host: usize, mut pick: impl FnMut(Event) -> Option<T>) -> T {
        let picked = poll_fn(|cx| {
            for (index, swarm) in self.swarms.iter_mut().enumerate() {
                while let Poll::Ready(Some(event)) = swarm.poll_next_unpin(cx) {
                    if index == host
                        && let Some(picked) = pick(event)
                    {
                        return Poll::Ready(picked);
                    }
                }
            }
            Poll::Pending
        });
        timeout(PATIENCE, picked).await.expect("the event comes")
    }

    /// Says whether the dial succeeds.
    async fn dial(&mut self, host: usize, address: Multiaddr) -> bool {
        let dial = DialOpts::unknown_peer_id().address(address).allocate_new_port().build();
        let id: ConnectionId = dial.connection_id();
        self.swarms[host].behaviour_mut().gate.add_own_dial(id);
        self.swarms[host].dial(dial).unwrap();
        let outcome = |event| match event {
            Event::ConnectionEstablished { connection_id, .. } if connection_id == id => Some(true),
            Event::OutgoingConnectionError { connection_id, .. } if connection_id == id => {
                Some(false)
            }
            _ => None,
        };
        self.until(host, outcome).await
    }

    /// Adds a host that is connected to the server.
    async fn client(&mut self, identity: u8) -> usize {
        self.swarms.push(swarm(identity, &Reservations::default()));
        let host = self.swarms.len() - 1;
        assert!(self.dial(host, self.server_address.clone()).await);
        host
    }

    fn circuit(&self) -> Multiaddr {
        self.server_address.clone().with(Protocol::P2pCircuit)
    }

    fn ask_for_reservation(&mut self, host: usize) -> ListenerId {
        let circuit = self.circuit();
        self.swarms[host].listen_on(circuit).unwrap()
    }

    /// Says whether the server accepts. On a connection that has one, it is a renewal.
    async fn reserve(&mut self, host: usize) -> bool {
        let listener = self.ask_for_reservation(host);
        let outcome = |event| match event {
            Event::NewListenAddr { listener_id, .. } if listener_id == listener => Some(true),
            Event::ListenerClosed { listener_id, .. } if listener_id == listener => Some(false),
            _ => None,
        };
        self.until(host, outcome).await
    }
}

/// Gives a relay up while its answer is on the way, as a node does that has become reachable.
async fn give_up_a_pending_reservation(hosts: &mut Hosts, client: usize) {
    let listener = hosts.ask_for_reservation(client);
    // The server is not driven meanwhile, and so cannot answer.
    let swarm = &mut hosts.swarms[client];
    while timeout(Duration::from_millis(50), swarm.next()).await.is_ok() {}
    assert!(swarm.remove_listener(listener));
    while !matches!(swarm.select_next_some().await, Event::ListenerClosed { .. }) {}
    let is_accepted = |event| {
        use relay::client::Event::ReservationReqAccepted;
        matches!(
            event,
            Event::Behaviour(BehaviourEvent::RelayClient(ReservationReqAccepted { .. }))
        )
    };
    hosts.until(client, |event| is_accepted(event).then_some(())).await;
}

#[tokio::test]
async fn a_relay_can_be_given_up_during_a_reservation_or_its_renewal_and_taken_again() {
    let mut hosts = Hosts::new().await;
    let client = hosts.client(1).await;
    give_up_a_pending_reservation(&mut hosts, client).await;
    assert_eq!(hosts.swarms[client].external_addresses().count(), 0);
    assert!(hosts.reserve(client).await);
    give_up_a_pending_reservation(&mut hosts, client).await;
}

/// When this fails, libp2p has been mended, and the relay client needs no filter.
#[tokio::test]
#[should_panic(expected = "Relay connection exist")]
async fn the_unfiltered_relay_client_panics_at_that() {
    let mut hosts = Hosts::new().await;
    let client = hosts.client(1).await;
    hosts.swarms[client].behaviour_mut().relay_client.hears = |_| true;
    give_up_a_pending_reservation(&mut hosts, client).await;
}

#[tokio::test]
async fn a_full_relay_renews_and_its_limits_are_the_documented_ones() {
    let mut hosts = Hosts::new().await;
    let first = hosts.client(1).await;
    assert!(hosts.reserve(first).await);
    let same_peer = hosts.client(1).await;
    assert!(!hosts.reserve(same_peer).await, "one peer has one reservation");
    let mut holders = Vec::new();
    for identity in 2..=MAX_RESERVATIONS as u8 {
        let holder = hosts.client(identity).await;
        assert!(hosts.reserve(holder).await);
        holders.push(*hosts.swarms[holder].local_peer_id());
    }
    let late = hosts.client(100).await;
    assert!(!hosts.reserve(late).await, "the relay is full");
    assert!(hosts.reserve(first).await, "a renewal passes");

    for (open, holder) in holders.iter().take(MAX_CIRCUITS_PER_PEER + 1).enumerate() {
        let is_open = hosts.dial(late, hosts.circuit().with(Protocol::P2p(*holder))).await;
        assert_eq!(is_open, open < MAX_CIRCUITS_PER_PEER, "with {open} circuits open");
    }
    hosts.reservations.release(&holders[9]);
    assert!(hosts.reserve(late).await, "a place has come free");
}

#[tokio::test]
async fn a_host_with_hundreds_of_addresses_is_identified_and_one_good_probe_does_not_make_it_direct()
 {
    let mut hosts = Hosts::new().await;
    let mut crowded = swarm(1, &Reservations::default());
    // Each takes 10 bytes in a message.
    for _ in 0..420 {
        listen(&mut crowded).await;
    }
    let mut reachability = Reachability::new(Vec::new());
    reachability.tick(&mut crowded);
    let server = *hosts.swarms[SERVER].local_peer_id();
    hosts.swarms.push(crowded);
    let client = 1;
    assert!(hosts.dial(client, hosts.server_address.clone()).await);
    let listed = |event| match event {
        Event::Behaviour(BehaviourEvent::Identify(identify::Event::Received { info, .. })) => {
            Some(info.listen_addrs.len())
        }
        Event::Behaviour(BehaviourEvent::Identify(identify::Event::Error { error, .. })) => {
            panic!("{error}")
        }
        _ => None,
    };
    assert_eq!(hosts.until(SERVER, listed).await, 12);

    // The server reads the request, and fails to dial back, as it dials only public addresses.
    hosts.swarms[client].behaviour_mut().autonat.inner.add_server(server, None);
    let failed_probe = |event| match event {
        Event::Behaviour(BehaviourEvent::Autonat(autonat::Event::OutboundProbe(probe))) => {
            match probe {
                OutboundProbeEvent::Error { probe_id, peer: Some(_), .. } => {
                    Some((probe_id, probe))
                }
                _ => None,
            }
        }
        _ => None,
    };
    let (probe_id, probe) = hosts.until(client, failed_probe).await;
    let swarm = &mut hosts.swarms[client];
    assert_eq!(swarm.behaviour().autonat.inner.nat_status(), NatStatus::Private, "{probe:?}");
    reachability.on_autonat(swarm, autonat::Event::OutboundProbe(probe));
    assert_eq!(reachability.reach(), Reach::Unreachable);

    // libp2p reports a success like this, and stays at `Private` until its confidence is used up.
    let address: Multiaddr = "/ip4/192.0.2.1/tcp/9440".parse().unwrap();
    let success = OutboundProbeEvent::Response { probe_id, peer: server, address: address.clone() };
    reachability.on_autonat(swarm, autonat::Event::OutboundProbe(success));
    assert_eq!(reachability.reach(), Reach::Unreachable);
    reachability.follow(swarm, NatStatus::Public(address));
    assert_eq!((reachability.reach(), swarm.external_addresses().count()), (Reach::Direct, 1));
    reachability.follow(swarm, NatStatus::Private);
    assert_eq!((reachability.reach(), swarm.external_addresses().count()), (Reach::Unreachable, 0));
}

#[tokio::test]
async fn a_panic_in_a_connections_task_is_counted() {
    let tasks = ConnectionTasks::default();
    tasks.exec(Box::pin(async {}));
    tasks.exec(Box::pin(async { panic!("planted") }));
    let counted = async {
        while tasks.panics() == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    timeout(PATIENCE, counted).await.unwrap();
    assert_eq!(tasks.panics(), 1);
}
