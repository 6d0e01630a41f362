//! Which node to mine on. It is told the time.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use zpu_consensus::Hash;

use super::{
    conduct::{Answer, Conduct, Finding, Offence},
    source::Strictness,
};

/// A node sends work every second.
const SILENT: Duration = Duration::from_millis(3500);
/// With no better node, work is mined for as long as its own would take it.
const WORK_LIFETIME: Duration = Duration::from_secs(30);
/// A node is behind if it lacks work that another had this long ago.
const BEHIND: Duration = Duration::from_secs(3);
/// A better node must have been good for this long. At the start, it gets as long to answer.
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
    Wasteful(Offence),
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
            Self::Wasteful(Offence::RefusesShares) => "refusing shares",
            Self::Wasteful(Offence::RefusesBlocks) => "refusing blocks",
            Self::Wasteful(Offence::LosesShares) => "losing shares",
        }
    }
}

#[derive(Clone)]
struct Candidate {
    /// Its genesis and the time of its last offer, or why it has none.
    last: Result<(Hash, Instant), Health>,
    /// Its total work at each change, back to the last before [`BEHIND`].
    works: VecDeque<(Instant, u128)>,
    strictness: Strictness,
    good_since: Option<Instant>,
    conduct: Conduct,
}

impl Candidate {
    /// Whether it has had more work than `other` has now, for the last [`BEHIND`].
    fn is_long_ahead_of(&self, other: &Self, now: Instant) -> bool {
        let its_work = other.works.back().map_or(0, |(_, work)| *work);
        let earlier = self.works.iter().rfind(|(at, _)| now - *at >= BEHIND);
        let is_still = self.works.back().is_some_and(|(_, work)| *work > its_work);
        is_still && earlier.is_some_and(|(_, work)| *work > its_work)
    }
}

pub(super) struct Choice {
    nodes: Vec<Candidate>,
    started: Instant,
    /// That of the first node that was mined on.
    genesis: Option<Hash>,
    pub(super) current: Option<usize>,
}

impl Choice {
    pub(super) fn new(count: usize, now: Instant) -> Self {
        let node = Candidate {
            last: Err(Health::Connecting),
            works: VecDeque::new(),
            strictness: Strictness::default(),
            good_since: None,
            conduct: Conduct::default(),
        };
        Self { nodes: vec![node; count], started: now, genesis: None, current: None }
    }

    pub(super) fn offered(&mut self, node: usize, genesis: Hash, total_work: u128, now: Instant) {
        let Candidate { last, works, .. } = &mut self.nodes[node];
        *last = Ok((genesis, now));
        if works.back().is_none_or(|(_, work)| *work != total_work) {
            works.push_back((now, total_work));
        }
        while works.get(1).is_some_and(|(at, _)| now - *at >= BEHIND) {
            works.pop_front();
        }
    }

    pub(super) fn set_strictness(&mut self, node: usize, strictness: Strictness) {
        self.nodes[node].strictness = strictness;
    }

    pub(super) fn failed(&mut self, node: usize, health: Health) {
        self.nodes[node].last = Err(health);
        self.nodes[node].works.clear();
    }

    pub(super) fn answered(&mut self, node: usize, answer: Answer, now: Instant) {
        self.nodes[node].conduct.count(answer, now);
    }

    pub(super) fn finding(&self, node: usize, now: Instant) -> Option<&Finding> {
        self.nodes[node].conduct.finding(now)
    }

    fn health_alone(&self, node: &Candidate, now: Instant) -> Health {
        match node.last {
            Err(health) => health,
            Ok((genesis, _)) if self.genesis.is_some_and(|ours| ours != genesis) => {
                Health::OtherChain
            }
            Ok((_, at)) if now - at > SILENT => Health::Silent,
            Ok(_) => match node.conduct.finding(now) {
                Some(finding) => Health::Wasteful(finding.offence),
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
        let is_content = self.current.is_some_and(|current| healths[current] == Health::Good);
        let is_fit = |&index: &usize| match self.nodes[index].good_since {
            Some(_) if !is_content || self.current == Some(index) => true,
            Some(since) => now - since >= SETTLING && self.has_the_work(index, now),
            None => false,
        };
        let best = (0..self.nodes.len()).find(is_fit).filter(|&best| {
            now - self.started >= SETTLING || !healths[..best].contains(&Health::Connecting)
        });
        let has_work = |&current: &usize| {
            healths[current] == Health::Silent
                && self.nodes[current].last.is_ok_and(|(_, at)| now - at < WORK_LIFETIME)
        };
        let is_worth_a_try = |&node: &usize| {
            matches!(healths[node], Health::Wasteful(_))
                && self.finding(node, now).is_some_and(|finding| finding.allows_retry(now))
        };
        let last_resort = (0..self.nodes.len()).find(is_worth_a_try);
        self.current = best.or(self.current.filter(has_work)).or(last_resort);
        let chain = self.current.and_then(|current| self.nodes[current].last.ok());
        self.genesis = self.genesis.or(chain.map(|(genesis, _)| genesis));
    }

    /// Whether a node has caught up with where the current one was a second ago.
    fn has_the_work(&self, node: usize, now: Instant) -> bool {
        let mut current = self.current.iter().flat_map(|&current| &self.nodes[current].works);
        let earlier = current.rfind(|(at, _)| now - *at >= Duration::from_secs(1));
        self.nodes[node].works.back().map(|(_, work)| work) >= earlier.map(|(_, work)| work)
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
