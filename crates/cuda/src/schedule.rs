//! Orders launches so that independent ones of one kernel come together.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Address;
use crate::batch::Launch;

/// The starts of the blocks that a launch touches.
#[derive(Clone)]
pub(crate) struct Accesses {
    pub writes: SmallVec<[Address; 4]>,
    pub reads: SmallVec<[Address; 4]>,
    /// See [`Writer`](crate::Writer).
    pub writer: Option<u64>,
}

/// How launches use a block. Those that use it in the same way need no order, unless each has it to itself.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
enum Use {
    #[default]
    Read,
    Part(u64),
    Whole,
}

#[derive(Default)]
struct Users {
    how: Use,
    latest: Vec<usize>,
    /// Those that the latest must follow.
    before: Vec<usize>,
}

/// For each launch, those that must follow it.
fn followers<'a>(all: impl ExactSizeIterator<Item = &'a Accesses>) -> Vec<Vec<usize>> {
    let (mut followers, mut blocks) = (vec![Vec::new(); all.len()], FxHashMap::<Address, Users>::default());
    for (launch, Accesses { writes, reads, writer }) in all.enumerate() {
        let how = |block| writer.filter(|_| !reads.contains(block)).map_or(Use::Whole, Use::Part);
        let uses = writes.iter().map(|block| (block, how(block))).chain(reads.iter().map(|block| (block, Use::Read)));
        for (&block, how) in uses {
            let users = blocks.entry(block).or_default();
            if users.latest.last() == Some(&launch) {
                continue;
            } else if how != users.how || how == Use::Whole {
                (users.how, users.before) = (how, std::mem::take(&mut users.latest));
            }
            users.latest.push(launch);
            users.before.iter().for_each(|&earlier| followers[earlier].push(launch));
        }
    }
    followers
}

/// The launches of one kernel.
#[derive(Default)]
struct Kind {
    ready: Vec<usize>,
    waiting: usize,
}

/// Groups of independent launches of one kernel, in an order that keeps every dependence.
pub(crate) fn groups(launches: &[Launch]) -> Vec<Vec<&Launch>> {
    let followers = followers(launches.iter().map(|launch| &launch.accesses));
    let (mut awaited, mut known) = (vec![0usize; launches.len()], FxHashMap::default());
    followers.iter().flatten().for_each(|&launch| awaited[launch] += 1);
    let mut number = |kernel| {
        let next = known.len();
        *known.entry(kernel).or_insert(next)
    };
    let kind_of: Vec<usize> = launches.iter().map(|launch| number(&launch.kernel)).collect();
    let mut kinds: Vec<Kind> = std::iter::repeat_with(Kind::default).take(known.len()).collect();
    for (launch, &kind) in kind_of.iter().enumerate() {
        if awaited[launch] == 0 { kinds[kind].ready.push(launch) } else { kinds[kind].waiting += 1 }
    }
    let mut groups = Vec::new();
    // A kernel that more launches will join goes as late as it can.
    let urgency = |kind: &&mut Kind| (kind.waiting > 0, kind.ready[0]);
    while let Some(kind) = kinds.iter_mut().filter(|kind| !kind.ready.is_empty()).min_by_key(urgency) {
        let group = std::mem::take(&mut kind.ready);
        for &follower in group.iter().flat_map(|&launch| &followers[launch]) {
            awaited[follower] -= 1;
            if awaited[follower] == 0 {
                kinds[kind_of[follower]].waiting -= 1;
                kinds[kind_of[follower]].ready.push(follower);
            }
        }
        groups.push(group.into_iter().map(|launch| &launches[launch]).collect());
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_and_the_parts_of_one_writer_are_left_unordered() {
        let launch = |writes: &[Address], reads: &[Address], writer| Accesses {
            writes: writes.into(),
            reads: reads.into(),
            writer,
        };
        let all = [
            launch(&[1], &[9], Some(5)),
            launch(&[1], &[9], Some(5)),
            launch(&[2], &[1], None),
            launch(&[3], &[1], None),
            launch(&[1], &[1], None),
            launch(&[1], &[], None),
        ];
        assert_eq!(followers(all.iter()), [vec![2, 3], vec![2, 3], vec![4], vec![4], vec![5], vec![]]);
    }
}
