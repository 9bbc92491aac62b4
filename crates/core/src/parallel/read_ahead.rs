//! A model that generates reads all its weights for each token, in one order, with the host's own work in between. An idle
//! worker meanwhile fetches the next ones into its cache.

use std::ops::Range;

/// A round that reads less stays in the cache anyway.
const LEAST_ROUND_BYTES: usize = 8 << 20;
const MOST_SPANS: usize = 2048;
/// How far the worker may run ahead, and how much it takes on at a time.
const LEAD_BYTES: usize = 4 << 20;
const PIECE_BYTES: usize = 64 << 10;

/// Runs of addresses, `pitch` apart. There are some, and they are not empty.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub len: usize,
    pub parts: usize,
    pub pitch: usize,
}

impl Span {
    fn bytes(&self) -> usize {
        self.len * self.parts
    }
}

/// The addresses of the weights, in the order that they were read. They are never followed, and so may be stale.
#[derive(Default)]
pub struct Trail {
    spans: Vec<Span>,
    /// The one that is expected next.
    next: usize,
    /// Whether the spans are a whole round, which is worth fetching.
    is_round: bool,
    /// The span that is being fetched, and how much of it has been.
    cursor: (usize, usize),
    /// The bytes from the start of the next span to the cursor.
    lead: usize,
}

impl Trail {
    /// Notes that `span` is about to be read.
    pub fn note(&mut self, span: Span) {
        if self.spans.get(self.next) != Some(&span) {
            if !(self.is_round && self.next == 0) {
                self.spans.truncate(self.next);
            }
            let former = self.spans.iter().rposition(|known| *known == span);
            if let Some(start) = former {
                self.spans.drain(..start);
            } else {
                self.spans.drain(..if self.spans.len() < MOST_SPANS { 0 } else { MOST_SPANS / 2 });
                self.spans.push(span);
            }
            self.is_round = former.is_some() && self.spans.iter().map(Span::bytes).sum::<usize>() >= LEAST_ROUND_BYTES;
            (self.next, self.lead) = (if former.is_some() { 0 } else { self.spans.len() - 1 }, 0);
        }
        self.next = if self.is_round { (self.next + 1) % self.spans.len() } else { self.next + 1 };
        self.lead = self.lead.saturating_sub(span.bytes());
        if self.lead == 0 {
            self.cursor = (self.next, 0);
        }
    }

    /// The next addresses to fetch.
    pub fn claim(&mut self) -> Option<Range<usize>> {
        if !self.is_round || self.lead >= LEAD_BYTES {
            return None;
        }
        let ((at, done), span) = (self.cursor, &self.spans[self.cursor.0]);
        let start = span.start + done / span.len * span.pitch;
        let piece = start + done % span.len..start + span.len.min(done % span.len + PIECE_BYTES);
        self.cursor = if done + piece.len() == span.bytes() {
            ((at + 1) % self.spans.len(), 0)
        } else {
            (at, done + piece.len())
        };
        self.lead += piece.len();
        Some(piece)
    }
}

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast())
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) _address.addr(), options(nomem, nostack, preserves_flags))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(at: usize) -> Span {
        Span { start: at << 24, len: 1 << 20, parts: 3, pitch: 2 << 20 }
    }

    fn claims(trail: &mut Trail) -> Vec<usize> {
        std::iter::from_fn(|| trail.claim()).map(|piece| piece.start >> 24).collect()
    }

    #[test]
    fn a_round_is_fetched_in_order_and_only_so_far_ahead() {
        let mut trail = Trail::default();
        [9, 1, 2, 3, 4, 5, 6].into_iter().for_each(|at| trail.note(span(at)));
        assert!(claims(&mut trail).is_empty());
        trail.note(span(1));
        assert_eq!(claims(&mut trail), [vec![2; 48], vec![3; 16]].concat());
        trail.note(span(2));
        assert_eq!(claims(&mut trail), [vec![3; 32], vec![4; 16]].concat());
        (3..=6).for_each(|at| trail.note(span(at)));
        assert_eq!(claims(&mut trail), [vec![1; 48], vec![2; 16]].concat());
        trail.note(span(8));
        assert!(claims(&mut trail).is_empty());
    }

    #[test]
    fn a_round_that_fits_the_cache_is_left_alone() {
        let mut trail = Trail::default();
        [1, 2, 1, 2, 1].into_iter().for_each(|at| trail.note(span(at)));
        assert!(claims(&mut trail).is_empty());
    }

    #[test]
    fn the_trail_is_bounded() {
        let mut trail = Trail::default();
        (0..3 * MOST_SPANS).for_each(|at| trail.note(span(at)));
        assert!(trail.spans.len() <= MOST_SPANS);
    }
}
