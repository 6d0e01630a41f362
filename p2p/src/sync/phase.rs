//! How far a session has got with its peer's headers. `docs/architecture.md` has the diagram.

use zpu_consensus::{Branch, Linked};

use super::{
    stop::StopReason,
    weighing::{Commitments, Weighing},
};

/// Each branch here ends at the last header that has passed the cheap rules.
#[derive(Default)]
pub(super) enum Phase {
    /// The fork point is not known yet.
    #[default]
    Locating,
    /// The fork has not shown enough work. It is read on, and not kept.
    Weighing(Branch, Box<Weighing>),
    /// It has shown enough, and is read from its start. Each batch must be as it was.
    Rereading(Branch, Commitments),
    /// Each batch is proved as it comes.
    Reading(Branch),
    /// The peer has no more headers for us.
    Complete,
}

/// Headers that have passed the cheap rules.
pub(super) struct Batch {
    /// The branch before them.
    pub(super) start: Branch,
    /// The branch with them.
    pub(super) end: Branch,
    pub(super) headers: Vec<Linked>,
    /// How many at the front are ours already.
    pub(super) stored: usize,
    /// Whether `end` has the work to be worth fetching, or has reached the pin that we lack.
    pub(super) is_heavy: bool,
    /// Whether the peer has no more.
    pub(super) is_last: bool,
}

/// The proofs that a batch calls for.
#[derive(Debug, PartialEq)]
pub(super) enum Proofs {
    None,
    /// Samples of a fork that has just been weighed.
    Samples(Vec<Linked>),
    All(Vec<Linked>),
}

impl Phase {
    /// What the next batch must follow, once that is known.
    pub(super) fn branch(&self) -> Option<&Branch> {
        match self {
            Self::Weighing(branch, _) | Self::Rereading(branch, _) | Self::Reading(branch) => {
                Some(branch)
            }
            Self::Locating | Self::Complete => None,
        }
    }

    /// Moves on by one batch.
    pub(super) fn after(
        self,
        batch: Batch,
        random: &mut fastrand::Rng,
    ) -> Result<(Self, Proofs), StopReason> {
        match self {
            Self::Rereading(_, commitments) => Self::reread(commitments, batch),
            Self::Weighing(_, weighing) => Ok(Self::weigh(weighing, batch, random)),
            Self::Locating | Self::Reading(_) | Self::Complete => {
                let has_new_headers = batch.stored < batch.headers.len();
                if has_new_headers && !batch.is_heavy {
                    let weighing = Box::new(Weighing::new(batch.start.clone()));
                    Ok(Self::weigh(weighing, batch, random))
                } else {
                    Ok(Self::read(Commitments::new(), batch))
                }
            }
        }
    }

    fn weigh(
        mut weighing: Box<Weighing>,
        batch: Batch,
        random: &mut fastrand::Rng,
    ) -> (Self, Proofs) {
        weighing.add(&batch.headers, batch.stored, random);
        if batch.is_heavy {
            let samples = weighing.samples();
            (Self::Rereading(weighing.start, weighing.commitments), Proofs::Samples(samples))
        } else if batch.is_last {
            (Self::Complete, Proofs::None)
        } else {
            (Self::Weighing(batch.end, weighing), Proofs::None)
        }
    }

    fn reread(mut commitments: Commitments, batch: Batch) -> Result<(Self, Proofs), StopReason> {
        if let Some(commitment) = commitments.pop_front()
            && !commitment.is_met_by(&batch.headers)
        {
            return Err(StopReason::BranchChanged);
        }
        Ok(Self::read(commitments, batch))
    }

    /// `commitments` are those of the batches still to come.
    fn read(commitments: Commitments, mut batch: Batch) -> (Self, Proofs) {
        let next = if batch.is_last {
            Self::Complete
        } else if commitments.is_empty() {
            Self::Reading(batch.end)
        } else {
            Self::Rereading(batch.end, commitments)
        };
        (next, Proofs::All(batch.headers.split_off(batch.stored)))
    }
}

#[cfg(test)]
mod tests {
    use zpu_consensus::{Address, Header};

    use super::*;

    /// Three batches of ten headers. The second shows enough work, and the third is the last.
    fn batches(miner: u8) -> [Batch; 3] {
        let params = zpu_genesis::builtin("dev").unwrap();
        let mut branch = Branch::genesis(&params);
        [0, 1, 2].map(|number| {
            let start = branch.clone();
            let mut next = || {
                let parent = *branch.last();
                let timestamp_ms = parent.header.timestamp_ms + u64::from(params.block_time_ms);
                let header = Header {
                    height: parent.height() + 1,
                    parent: parent.hash,
                    miner: Address([miner; 32]),
                    timestamp_ms,
                    difficulty: params.difficulty(&parent, timestamp_ms),
                    ..parent.header
                };
                branch.extend(&params, &header, u64::MAX).unwrap()
            };
            let headers = (0..10).map(|_| next()).collect();
            Batch {
                start,
                end: branch.clone(),
                headers,
                stored: 0,
                is_heavy: number > 0,
                is_last: number == 2,
            }
        })
    }

    /// After each batch: the phase, the height that it reads on from, and the proofs called for.
    fn walk(batches: impl IntoIterator<Item = Batch>) -> Result<Vec<String>, StopReason> {
        let mut phase = Phase::Locating;
        let mut steps = Vec::new();
        for batch in batches {
            let (next, proofs) = phase.after(batch, &mut fastrand::Rng::with_seed(1))?;
            phase = next;
            let name = match phase {
                Phase::Locating => "locating",
                Phase::Weighing(..) => "weighing",
                Phase::Rereading(..) => "rereading",
                Phase::Reading(_) => "reading",
                Phase::Complete => "complete",
            };
            let from = phase
                .branch()
                .map_or(String::new(), |branch| format!(" {}", branch.last().height()));
            steps.push(match proofs {
                Proofs::None => format!("{name}{from}"),
                Proofs::Samples(samples) => format!("{name}{from}, {} samples", samples.len()),
                Proofs::All(headers) => format!("{name}{from}, {} proofs", headers.len()),
            });
        }
        Ok(steps)
    }

    #[test]
    fn a_branch_that_shows_its_work_at_once_is_proved_but_for_what_is_ours() {
        let [first, second, third] = batches(1);
        let steps = walk([Batch { stored: 10, ..first }, Batch { stored: 3, ..second }, third]);
        assert_eq!(
            steps.unwrap(),
            ["reading 10, 0 proofs", "reading 20, 7 proofs", "complete, 10 proofs"]
        );
    }

    #[test]
    fn a_deep_fork_is_weighed_sampled_and_read_again() {
        let steps = walk(batches(1).into_iter().take(2).chain(batches(1))).unwrap();
        let due = [
            "weighing 10",
            "rereading 0, 8 samples",
            "rereading 10, 10 proofs",
            "reading 20, 10 proofs",
            "complete, 10 proofs",
        ];
        assert_eq!(steps, due);
    }

    #[test]
    fn a_fork_that_stays_light_costs_no_proof_and_one_that_changes_is_dropped() {
        let light = batches(1).map(|batch| Batch { is_heavy: false, ..batch });
        assert_eq!(walk(light).unwrap(), ["weighing 10", "weighing 20", "complete"]);
        assert_eq!(
            walk(batches(1).into_iter().take(2).chain(batches(2))),
            Err(StopReason::BranchChanged)
        );
    }
}
