//! Which node to mine on: the first good one, in the user's order. It has no I/O and no clock.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use zpu_consensus::Hash;

use super::{
    answers::{Answer, AnswerHistory, Penalty, Waste},
    source::Strictness,
};

/// A node sends work every second, and is silent if it has sent none for this long.
const SILENT: Duration = Duration::from_millis(3500);
/// With no better node, a silent one's last work is mined for as long as that node would accept it.
const WORK_LIFETIME: Duration = Duration::from_secs(30);
/// A node is behind if it lacks work that another had this long ago.
const BEHIND: Duration = Duration::from_secs(3);
/// The rig leaves a good node for a preferred one only after that has been good for this long. At the
/// start, a preferred node gets as long to answer.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Good,
    Connecting,
    Down,
    Refused,
    Silent,
    Behind,
    /// It has more work than a node whose pins or exclusions rule out more.
    Unpinned,
    OtherChain,
    NoWork,
    /// It gives good work, and wastes what comes of it.
    Wasteful(Waste),
}

impl Health {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Connecting => "connecting",
            Self::Down => "down",
            Self::Refused => "refusing",
            Self::Silent => "silent",
            Self::Behind => "behind",
            Self::Unpinned => "off the pinned chain",
            Self::OtherChain => "on another chain",
            Self::NoWork => "without work",
            Self::Wasteful(Waste::RefusesShares) => "refusing shares",
            Self::Wasteful(Waste::RefusesBlocks) => "refusing blocks",
            Self::Wasteful(Waste::LosesShares) => "losing shares",
        }
    }
}

/// A node's total work, and when it first showed that.
#[derive(Clone, Copy)]
struct WorkChange {
    at: Instant,
    total_work: u128,
}

#[derive(Clone, Copy)]
struct LastOffer {
    genesis: Hash,
    at: Instant,
}

#[derive(Clone)]
struct Candidate {
    /// Its last offer, or why it has none.
    last: Result<LastOffer, Health>,
    /// Oldest first, back to the last change that is older than [`BEHIND`].
    changes: VecDeque<WorkChange>,
    strictness: Strictness,
    good_since: Option<Instant>,
    answers: AnswerHistory,
}

impl Candidate {
    /// Its total work now, if it has shown any.
    fn total_work(&self) -> Option<u128> {
        self.changes.back().map(|change| change.total_work)
    }

    /// Its total work as it was this long ago.
    fn earlier_total_work(&self, age: Duration, now: Instant) -> Option<u128> {
        let change = self.changes.iter().rfind(|change| now - change.at >= age)?;
        Some(change.total_work)
    }

    /// Whether it has the work that `other` had a second ago.
    fn has_caught_up_with(&self, other: &Self, now: Instant) -> bool {
        self.total_work() >= other.earlier_total_work(Duration::from_secs(1), now)
    }

    /// Whether it has had more work than `other` has now, for the last [`BEHIND`].
    fn is_long_ahead_of(&self, other: &Self, now: Instant) -> bool {
        let others_work = other.total_work().unwrap_or(0);
        let is_more = |work: u128| work > others_work;
        self.total_work().is_some_and(is_more)
            && self.earlier_total_work(BEHIND, now).is_some_and(is_more)
    }
}

pub(super) struct Choice {
    nodes: Vec<Candidate>,
    started: Instant,
    /// The chain of the first node that was mined on. The rig stays on it.
    genesis: Option<Hash>,
    pub(super) current: Option<usize>,
}

impl Choice {
    pub(super) fn new(count: usize, now: Instant) -> Self {
        let node = Candidate {
            last: Err(Health::Connecting),
            changes: VecDeque::new(),
            strictness: Strictness::default(),
            good_since: None,
            answers: AnswerHistory::default(),
        };
        Self { nodes: vec![node; count], started: now, genesis: None, current: None }
    }

    pub(super) fn offered(&mut self, node: usize, genesis: Hash, total_work: u128, now: Instant) {
        let node = &mut self.nodes[node];
        node.last = Ok(LastOffer { genesis, at: now });
        if node.total_work() != Some(total_work) {
            node.changes.push_back(WorkChange { at: now, total_work });
        }
        while node.changes.get(1).is_some_and(|second| now - second.at >= BEHIND) {
            node.changes.pop_front();
        }
    }

    pub(super) fn set_strictness(&mut self, node: usize, strictness: Strictness) {
        self.nodes[node].strictness = strictness;
    }

    pub(super) fn failed(&mut self, node: usize, health: Health) {
        self.nodes[node].last = Err(health);
        self.nodes[node].changes.clear();
    }

    pub(super) fn answered(&mut self, node: usize, answer: Answer, now: Instant) {
        self.nodes[node].answers.count(answer, now);
    }

    pub(super) fn penalty(&self, node: usize, now: Instant) -> Option<&Penalty> {
        self.nodes[node].answers.penalty(now)
    }

    /// A node's health, before it is compared with the others.
    fn health_alone(&self, node: &Candidate, now: Instant) -> Health {
        match node.last {
            Err(health) => health,
            Ok(offer) if self.genesis.is_some_and(|ours| ours != offer.genesis) => {
                Health::OtherChain
            }
            Ok(offer) if now - offer.at > SILENT => Health::Silent,
            Ok(_) => match node.answers.penalty(now) {
                Some(penalty) => Health::Wasteful(penalty.waste),
                None => Health::Good,
            },
        }
    }

    pub(super) fn health(&self, node: usize, now: Instant) -> Health {
        let node = &self.nodes[node];
        let health = self.health_alone(node, now);
        if health != Health::Good || self.genesis.is_none() {
            return health;
        }
        for other in self.nodes.iter().filter(|other| self.health_alone(other, now) == Health::Good)
        {
            // After a rewrite, the node that has not been told of a pin has the most work.
            if other.strictness >= node.strictness && other.is_long_ahead_of(node, now) {
                return Health::Behind;
            }
            if other.strictness > node.strictness && node.is_long_ahead_of(other, now) {
                return Health::Unpinned;
            }
        }
        Health::Good
    }

    /// Whether waiting cannot help with any node.
    pub(super) fn is_hopeless(&self, now: Instant) -> bool {
        let health = |node| self.health_alone(node, now);
        self.nodes.iter().all(|node| matches!(health(node), Health::Refused | Health::OtherChain))
    }

    /// Updates [`Choice::current`].
    pub(super) fn choose(&mut self, now: Instant) {
        let healths: Vec<_> = (0..self.nodes.len()).map(|node| self.health(node, now)).collect();
        for (node, health) in self.nodes.iter_mut().zip(&healths) {
            if *health == Health::Good {
                node.good_since.get_or_insert(now);
            } else {
                node.good_since = None;
            }
        }
        self.current = self
            .first_good(&healths, now)
            .or_else(|| self.silent_with_work(&healths, now))
            .or_else(|| self.wasteful_to_retry(&healths, now));
        if self.genesis.is_none()
            && let Some(current) = self.current
            && let Ok(offer) = self.nodes[current].last
        {
            self.genesis = Some(offer.genesis);
        }
    }

    /// The first good node. While the current one is good too, another must have settled and caught
    /// up with it.
    fn first_good(&self, healths: &[Health], now: Instant) -> Option<usize> {
        let good_current = self.current.filter(|&current| healths[current] == Health::Good);
        let is_eligible = |&index: &usize| {
            let Some(good_since) = self.nodes[index].good_since else { return false };
            match good_current {
                Some(current) if current != index => {
                    now - good_since >= SETTLING
                        && self.nodes[index].has_caught_up_with(&self.nodes[current], now)
                }
                _ => true,
            }
        };
        let first = (0..self.nodes.len()).find(is_eligible)?;
        let is_starting = now - self.started < SETTLING;
        if is_starting && healths[..first].contains(&Health::Connecting) {
            return None;
        }
        Some(first)
    }

    /// The current node, if it is silent and its last work can still be submitted.
    fn silent_with_work(&self, healths: &[Health], now: Instant) -> Option<usize> {
        self.current.filter(|&current| {
            let has_work =
                self.nodes[current].last.is_ok_and(|offer| now - offer.at < WORK_LIFETIME);
            healths[current] == Health::Silent && has_work
        })
    }

    /// The first wasteful node whose penalty allows another try.
    fn wasteful_to_retry(&self, healths: &[Health], now: Instant) -> Option<usize> {
        (0..self.nodes.len()).find(|&node| {
            matches!(healths[node], Health::Wasteful(_))
                && self.penalty(node, now).is_some_and(|penalty| penalty.allows_retry(now))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: Hash = Hash([1; 32]);

    /// Two nodes, of which the second is always good and gains work every second. `first` gives the
    /// other's genesis and work at each second, if it offers any. Gives the choice at each second.
    fn choices(first: impl Fn(u64) -> Option<(Hash, u64)>) -> String {
        let start = Instant::now();
        let mut choice = Choice::new(2, start);
        let step = |second| {
            let now = start + Duration::from_secs(second);
            choice.offered(1, OURS, second.into(), now);
            first(second).inspect(|&(genesis, work)| choice.offered(0, genesis, work.into(), now));
            choice.choose(now);
            choice.current.map_or("-".into(), |node| node.to_string())
        };
        (0..16).map(step).collect()
    }

    #[test]
    fn it_leaves_a_bad_node_and_returns_once_that_has_settled() {
        let is_bad = |second| (2..10).contains(&second);
        assert_eq!(
            choices(|at| if is_bad(at) { None } else { Some((OURS, at)) }),
            "0000011111110000"
        );
        assert_eq!(choices(|at| Some((OURS, if is_bad(at) { 1 } else { at }))), "0000011111110000");
        let chain = |at| if is_bad(at) { Hash([2; 32]) } else { OURS };
        assert_eq!(
            choices(|at| Some((chain(at), 100 * u64::from(is_bad(at)) + at))),
            "0011111111110000"
        );
    }

    #[test]
    fn a_node_with_a_pin_or_an_exclusion_is_chosen_over_a_heavier_one_without() {
        let pinned = Strictness { final_height: Some(5), exclusions: 0 };
        let excluding = Strictness { final_height: None, exclusions: 1 };
        for (strictness, strict_node) in [(pinned, 0), (pinned, 1), (excluding, 0), (excluding, 1)]
        {
            let start = Instant::now();
            let mut choice = Choice::new(2, start);
            choice.set_strictness(strict_node, strictness);
            for second in 0..20 {
                let now = start + Duration::from_secs(second);
                choice.offered(strict_node, OURS, second.into(), now);
                choice.offered(1 - strict_node, OURS, (1000 * (second + 1)).into(), now);
                choice.choose(now);
                if second >= BEHIND.as_secs() {
                    assert_eq!(choice.current, Some(strict_node));
                    assert_eq!(choice.health(1 - strict_node, now), Health::Unpinned);
                }
            }
        }
    }

    /// The seconds at which the choice changes. All nodes give work, and the first gives `answer` to
    /// a share in each second that it is mined on.
    fn moves(nodes: usize, answer: impl Fn(u64) -> Answer) -> Vec<(u64, Option<usize>)> {
        let start = Instant::now();
        let mut choice = Choice::new(nodes, start);
        let mut moves = Vec::new();
        for second in 0..100 {
            let now = start + Duration::from_secs(second);
            for node in 0..nodes {
                choice.offered(node, OURS, 1, now);
            }
            let before = choice.current;
            if before == Some(0) {
                choice.answered(0, answer(second), now);
            }
            choice.choose(now);
            if choice.current != before {
                moves.push((second, choice.current));
            }
        }
        moves
    }

    #[test]
    fn a_node_that_wastes_its_shares_is_left_and_tried_again_later() {
        let first = Some(0);
        let spare = Some(1);
        let refused = |_| Answer::RefusedShare(String::new());
        assert_eq!(moves(2, refused), [(0, first), (5, spare), (67, first), (72, spare)]);
        let lost = |_| Answer::Lost(String::new());
        assert_eq!(moves(2, lost)[..2], [(0, first), (11, spare)]);
        let sometimes = |at| if at % 4 == 0 { Answer::AcceptedShare } else { refused(at) };
        assert_eq!(moves(2, sometimes), [(0, first)]);

        // With no spare, the rig pauses for longer each time, until the node takes a share.
        let heals = |at| if at > 20 { Answer::AcceptedShare } else { refused(at) };
        assert_eq!(moves(1, heals), [(0, first), (5, None), (10, first), (15, None), (25, first)]);
        assert_eq!(moves(1, lost), [(0, first)]);
    }

    #[test]
    fn a_node_that_is_always_one_block_late_is_kept() {
        assert_eq!(choices(|at| Some((OURS, at.saturating_sub(1)))), "0".repeat(16));
    }

    #[test]
    fn at_the_start_it_waits_a_little_for_the_first() {
        assert_eq!(choices(|at| if at >= 1 { Some((OURS, at)) } else { None }), "-000000000000000");
        assert_eq!(choices(|_| None), "--11111111111111");
    }
}
