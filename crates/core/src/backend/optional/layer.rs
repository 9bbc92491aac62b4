//! Bags of rows, recurrent layers and dropout masks.

use std::ops::Range;

use crate::backend::Generator;

/// Each comment starts with its `writes <- reads`.
///
/// Lists of a table's rows are given by contiguous `int64` `starts`, and `int32` or `int64` `items`. A list ends where
/// the next starts, or else with the items. An item that is `skipped` takes no part, and one out of range is refused.
pub enum Layer {
    /// `out <- starts, items, table, [weights]`: for each list, the sum or mean of its rows, each times its item's
    /// weight. The weights are contiguous, and in the dtype that `out` is computed in.
    Sums { skipped: Option<i64>, is_mean: bool },
    /// `out, [chosen] <- starts, items, table`: the first greatest element of each list's columns, and its row. An
    /// empty list gives 0 and -1.
    Maxima { skipped: Option<i64> },
    /// The gradient of `table <- chosen, grad`. All are contiguous, and in the dtype of kernels.
    MaximaBackward,
    /// `dots <- starts, items, table, rows`: the product of each item's row with the one of `rows` for its list.
    Dots { skipped: Option<i64> },
    /// `key_starts, [positions], [owners] <- starts, items`: sorts the items of `count` lists by counting. For each
    /// value it lists where that occurs, and in which lists.
    Group { count: usize, skipped: Option<i64> },
    /// `owners <- ends`: for each position, how many lists end by then. Both are contiguous `int64`.
    Owners,
    /// `left_places, right_places <- left, right`: the place of each key in the union of two rising sequences. All are
    /// contiguous `int64`.
    Merge,
    /// `output, gates, previous, extra, hidden, [memory] <- weight, [bias]`: all steps of a layer, given the hidden
    /// state's weight and bias. All but the weight are contiguous. The last two hold the first state, and then the last.
    ///
    /// The first four have a row for each of the input's. `gates` holds the input's part, and then the gates' values.
    /// `previous` gets the hidden state before the step, and `extra` an LSTM's memory before it, or the hidden state's
    /// part of a GRU's candidate.
    Recur(Recurrence),
    /// The gradients of `gates, extra, hidden, [memory] <- weight, gates, previous, extra, [grad]`. The last two hold
    /// those of the last state, and then of the first. Only a GRU's `extra` has one.
    RecurBackward(Recurrence),
    /// `mask <-`: fills a dense mask, true with probability `p`.
    Chance { generator: Generator, p: f64 },
}

/// What a recurrent layer computes at each step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    Relu,
    Tanh,
    /// Its gates are input, forget, candidate and output.
    Lstm,
    /// Its gates are reset, update and candidate.
    Gru,
}

impl Cell {
    pub(crate) fn gates(self) -> usize {
        match self {
            Cell::Relu | Cell::Tanh => 1,
            Cell::Lstm => 4,
            Cell::Gru => 3,
        }
    }

    /// How many tensors its state has: the hidden state, then an LSTM's memory.
    pub(crate) fn states(self) -> usize {
        1 + usize::from(self == Cell::Lstm)
    }

    /// Whether it has a use for the `extra` of [`Layer::Recur`], which otherwise has no columns.
    pub(crate) fn has_extra(self) -> bool {
        self.gates() > 1
    }
}

/// One direction of one recurrent layer, over rows that lie step after step.
#[derive(Clone)]
pub struct Recurrence {
    pub cell: Cell,
    pub reverse: bool,
    pub steps: usize,
    pub batch: usize,
    /// If later steps have only the leading sequences: the first row of each, and then the number of rows.
    pub starts: Option<Vec<usize>>,
}

impl Recurrence {
    pub fn start_of(&self, step: usize) -> usize {
        self.starts.as_ref().map_or(step * self.batch, |starts| starts[step])
    }

    /// The rows of the step that is taken at this turn; none after the last.
    pub fn rows_at(&self, turn: usize) -> Range<usize> {
        if turn >= self.steps {
            return 0..0;
        }
        let step = if self.reverse { self.steps - 1 - turn } else { turn };
        self.start_of(step)..self.start_of(step + 1)
    }
}
