use super::{
    connection::Direction::{self, Inbound, Outbound},
    *,
};
use crate::{address::origin_of, limits::MAX_INBOUND_SOCKETS};

fn connect(
    gate: &mut Gate,
    peer: impl Into<Option<PeerId>>,
    host: &str,
    direction: Direction,
) -> Result<(), Refusal> {
    let origin = origin_of(&format!("/{host}/tcp/1").parse().unwrap());
    let id = ConnectionId::new_unchecked(gate.connections.len() + gate.evicted.len());
    gate.admit(id, Connection { peer: peer.into(), origin, direction, relay: None })
}

fn admitted(gate: &mut Gate, host: impl Fn(usize) -> String, direction: Direction) -> usize {
    (1..200).filter(|&i| connect(gate, PeerId::random(), &host(i), direction).is_ok()).count()
}

#[test]
fn one_address_gets_few_connections_whatever_its_identities() {
    let gate = &mut Gate::new(MAX_INBOUND_SOCKETS);
    assert_eq!(admitted(gate, |_| "ip4/192.0.2.1".into(), Inbound), MAX_INBOUND_PER_ADDRESS);
    assert_eq!(admitted(gate, |_| "ip4/192.0.2.1".into(), Outbound), MAX_OUTBOUND_PER_ADDRESS);
    assert_eq!(admitted(gate, |i| format!("ip6/2001:db8::{i}"), Inbound), MAX_INBOUND_PER_ADDRESS);
}

#[test]
fn inbound_peers_leave_every_outbound_slot_free() {
    let gate = &mut Gate::new(MAX_INBOUND_SOCKETS);
    assert_eq!(admitted(gate, |_| "ip4/127.0.0.1".into(), Inbound), MAX_INBOUND);
    assert_eq!(admitted(gate, |i| format!("ip4/192.0.2.{i}"), Outbound), MAX_OUTBOUND);
}

#[test]
fn a_ban_holds_for_the_peer_and_its_address_but_not_for_loopback() {
    let gate = &mut Gate::new(MAX_INBOUND_SOCKETS);
    let bad = PeerId::random();
    let neighbour = PeerId::random();
    let local = PeerId::random();

    connect(gate, neighbour, "ip4/192.0.2.1", Inbound).unwrap();
    let mut ban = |target: String| {
        gate.ban(TimedBan {
            target: target.parse().unwrap(),
            until_ms: u64::MAX,
            reason: String::new(),
        })
    };
    assert_eq!(ban("192.0.2.1".into()), [neighbour]);
    assert_eq!([bad, local].map(|peer| ban(peer.to_string())), [[], []]);
    assert!("127.0.0.1".parse::<BanTarget>().is_err());
    assert_eq!(connect(gate, bad, "ip4/192.0.2.2", Outbound), Err(Refusal::Banned));
    assert_eq!(connect(gate, PeerId::random(), "ip4/192.0.2.1", Inbound), Err(Refusal::Banned));
    assert_eq!(connect(gate, local, "ip4/127.0.0.1", Inbound), Err(Refusal::Banned));
    assert_eq!(connect(gate, PeerId::random(), "ip4/127.0.0.1", Inbound), Ok(()));
}

#[test]
fn a_newcomer_takes_the_newest_slot_of_the_most_crowded_subnet() {
    let gate = &mut Gate::new(MAX_INBOUND_SOCKETS);
    assert_eq!(admitted(gate, |i| format!("ip4/192.0.2.{i}"), Inbound), MAX_INBOUND);
    connect(gate, PeerId::random(), "ip4/198.51.100.1", Inbound).unwrap();
    let closed = gate.poll(&mut Context::from_waker(std::task::Waker::noop()));
    let newest = ConnectionId::new_unchecked(MAX_INBOUND - 1);
    let Poll::Ready(ToSwarm::CloseConnection { connection, .. }) = closed else {
        panic!("no connection is closed");
    };
    assert!(matches!(connection, CloseConnection::One(id) if id == newest));
    assert_eq!(gate.count(Connection::takes_inbound_slot), MAX_INBOUND);
}

#[test]
fn two_subnets_share_the_slots_and_stop_evicting() {
    let gate = &mut Gate::new(MAX_INBOUND_SOCKETS);
    admitted(gate, |i| format!("ip6/2001:db8:{i}::1"), Inbound);
    assert_eq!(admitted(gate, |i| format!("ip4/198.51.100.{i}"), Inbound), MAX_INBOUND / 2);
    assert_eq!(admitted(gate, |i| format!("ip6/2001:db8:{i}::1"), Inbound), 0);
}

#[test]
fn stalled_handshakes_of_one_subnet_leave_room_for_others() {
    let gate = &mut Gate::new(MAX_INBOUND_SOCKETS);
    let mut begun = |host: fn(usize) -> String| {
        (1..200).filter(|&i| connect(gate, None, &host(i), Inbound).is_ok()).count()
    };
    assert_eq!(begun(|i| format!("ip4/192.0.2.{i}")), MAX_HANDSHAKES);
    assert_eq!(begun(|i| format!("ip4/10.{i}.0.1")), SPARE_HANDSHAKES);
}

#[test]
fn circuits_have_limits_of_their_own_and_do_not_count_as_their_relay() {
    let gate = &mut Gate::new(MAX_INBOUND_SOCKETS);
    let mut ids = (0..).map(ConnectionId::new_unchecked);
    let mut through = |relay: u8| {
        let local = format!("/ip4/192.0.2.{relay}/tcp/1/p2p/{}/p2p-circuit", PeerId::random())
            .parse()
            .unwrap();
        let open = |_: &_| {
            let connection =
                Connection::inbound(Some(PeerId::random()), &local, &Multiaddr::empty());
            gate.open(ids.next().unwrap(), connection).is_ok()
        };
        (0..20).filter(open).count()
    };
    assert_eq!(
        [1, 2, 3].map(&mut through),
        [MAX_CIRCUITS_PER_RELAY, MAX_CIRCUITS - MAX_CIRCUITS_PER_RELAY, 0]
    );
    assert!(gate.connections.values().all(|open| open.origin.is_none()));
}

#[test]
fn a_peer_cannot_make_us_dial_a_local_address() {
    let dial = |host: &str| {
        let id = ConnectionId::new_unchecked(1);
        let address = format!("/ip4/{host}/tcp/1").parse().unwrap();
        Gate::new(MAX_INBOUND_SOCKETS)
            .handle_pending_outbound_connection(id, None, &[address], Endpoint::Dialer)
            .is_ok()
    };
    assert_eq!(["192.0.2.1", "10.0.0.1", "127.0.0.1"].map(dial), [true, false, false]);
}

#[test]
fn inbound_connections_stay_within_their_share_of_open_files() {
    let gate = &mut Gate::new(10);
    for _ in 0..6 {
        connect(gate, PeerId::random(), "ip4/127.0.0.1", Inbound).unwrap();
    }
    let handshakes = (0..100).filter(|_| connect(gate, None, "ip4/127.0.0.1", Inbound).is_ok());
    assert_eq!(handshakes.count(), 4);
}

#[test]
fn one_more_node_behind_a_crowded_address_is_a_guest() {
    let gate = &mut Gate::new(MAX_INBOUND_SOCKETS);
    admitted(gate, |_| "ip4/192.0.2.1".into(), Inbound);
    let address: Multiaddr = "/ip4/192.0.2.1/tcp/1".parse().unwrap();
    let mut guests = 0;
    for number in 1000..1100 {
        let id = ConnectionId::new_unchecked(number);
        gate.open(id, Connection::inbound(None, &address, &address)).unwrap();
        let named = Connection::inbound(Some(PeerId::random()), &address, &address);
        assert_eq!(gate.open(id, named).is_ok(), gate.is_guest(id));
        guests += usize::from(gate.is_guest(id));
    }
    assert_eq!(guests, MAX_INBOUND_PER_ADDRESS);
    let handshakes = (0..100).filter(|_| connect(gate, None, "ip4/192.0.2.1", Inbound).is_ok());
    assert_eq!(handshakes.count(), MAX_INBOUND_PER_ADDRESS);
}
