"""Run the pass over a table, on threads. How the work is cut depends on its shape alone, so threads change no bit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.data.kept import Reservoir
from leastwise.data.moments.kernels import accumulate, mirror
from leastwise.data.moments.moments import Moments
from leastwise.data.passes import Gatherer, Passes
from leastwise.designs.blocks import Block, encode
from leastwise.designs.encoder import Encoder
from leastwise.designs.selector import Selector
from leastwise.errors import DataError
from leastwise.formula import spell, spell_term
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Double, rounded
from leastwise.runtime.strided import describe
from leastwise.runtime.threads import WORTH_THREADS, in_parallel, quiet_blas, thread_count
from leastwise.tables import Batch, count_codes

MAX_LANES = 16
LANE_BYTES = 1 << 26
CHUNK_BYTES = 1 << 25
NO_WEIGHTS = np.empty(0)


class TooWide(Exception):
    """The raw columns have outgrown the moment route."""


class _Unclean(Exception):
    """Plain columns that were taken on trust hold a gap or an infinity."""


def sample_rows(block: Block) -> Floats:
    """A few of the block's dense rows, with each column sorted and its gaps last."""
    if block.rows.used is None:
        rows: slice | Ints = slice(None, None, len(block.rows.cells) // 32 + 1)
    else:
        used = np.flatnonzero(block.rows.used)
        rows = used[:: len(used) // 32 + 1]
    sample = np.concatenate([piece[rows] for piece in block.dense] or [np.empty((1, 0))], axis=1, dtype=np.float64)
    sample.sort(axis=0)
    return sample


def middle(sample: Floats) -> Floats:
    """Each column's median. It resists outliers, and subtracting a value of the data leaves a constant exactly 0."""
    if not np.isnan(sample[-1]).any():
        return sample[len(sample) // 2].copy()
    return np.nan_to_num(sample[np.isfinite(sample).sum(axis=0) // 2, np.arange(sample.shape[1])])


Share = tuple[int, int, int, int, int]


def lane_count(lane_bytes: int, rows: int, cells: int) -> int:
    """How many separate sums a block is cut into: a power of two, limited by memory and by the rows in a cell."""
    return 1 << max(min(MAX_LANES, LANE_BYTES // lane_bytes, rows // (512 * cells)), 1).bit_length() - 1


def in_lanes(
    task: Callable[[int, Share], None], rows: int, width: int, sparse: tuple, shape: tuple[int, ...], cost: int = 1
) -> None:
    """Run `task` on each lane's shares of a block. The sums have this `shape`: lanes, cells, and the matrix's."""
    lanes, cells, size, _ = shape
    entries = len(sparse[0]) + len(sparse[3]) / rows
    work = rows * (width + entries + 10) * (width / 8 + entries) * cost
    groups = min(cells, -(-thread_count() // lanes)) if work > WORTH_THREADS else 1
    run = 4096 if size > 4 * width + 128 else 256  # long runs keep a cell's tables of levels in cache
    chunk = min(rows, run * cells, max(256, CHUNK_BYTES // (8 * width)))

    def work_on(place: int) -> None:
        lane, group = divmod(place, groups)
        task(lane, (rows * lane // lanes, rows * (lane + 1) // lanes, chunk, group, groups))

    with quiet_blas(8 * work):  # BLAS wakes its threads for less work than ours are worth
        in_parallel(work_on, range(lanes * groups), work)


@dataclass
class Accumulator(Gatherer):
    """Gathers `Moments`, in several lanes that each sum their own stretch of every block.

    Where lanes would take too much memory, threads divide the cells between them instead.
    """

    encoder: Encoder
    selector: Selector
    fits: Callable[[int], bool]
    """Whether moments of so many raw columns are allowed."""
    streamed: bool
    trust: bool
    """The plain columns are not searched for gaps."""
    shift: Floats | None = None
    """If it is given, the sums are in double-double. Otherwise the first rows choose it."""
    reservoir: Reservoir | None = None

    def __post_init__(self) -> None:
        self.encoder = self.encoder.fresh()
        self.exact = self.shift is not None
        self.unplaced = np.zeros(self.encoder.one, dtype=bool)
        """Dense columns with no shift yet, as no value of theirs has been met. Their sums are still 0."""
        self.counts = np.zeros(self.selector.assignment.cells, dtype=np.int64)
        self.sums = np.zeros((1 + self.exact, 1, len(self.counts), 0, 0))
        """By high or low part, lane and cell."""

    def add(self, batch: Batch) -> None:
        for block in encode(self.encoder, batch, self.selector, self.trust, self.exact):
            counts = count_codes(block.rows.cells, len(self.counts))
            if counts.any():
                self.counts += counts
                if self.shift is None:
                    self.shift = self._first_shift(block)
                if self.unplaced.any():
                    self._place_late_shifts(block, self.shift)
                self._make_room(len(block.rows.cells))
                self._add_block(block, self.shift)
                self.reservoir = self.reservoir and self.reservoir.with_block(block, self.selector)

    def _first_shift(self, block: Block) -> Floats:
        sample = sample_rows(block)
        if self.trust and not np.isfinite(sample[:: max(len(sample) - 1, 1), : len(self.encoder.plain)]).all():
            raise _Unclean
        shift = middle(sample)
        spread = sample[-1] - sample[0]
        if (tiny := (spread > 0) & (spread < 1e-140)).any():
            raise _out_of_range(self.encoder, int(tiny.argmax()), "small")
        self.unplaced = np.isnan(sample[0])
        return shift

    def _place_late_shifts(self, block: Block, shift: Floats) -> None:
        columns = [column for piece in block.dense for column in piece.T]
        for place in np.flatnonzero(self.unplaced):
            known = columns[place][np.isfinite(columns[place]) & (block.rows.cells >= 0)]
            if len(known):
                shift[place] = np.partition(known, len(known) // 2)[len(known) // 2]
                self.unplaced[place] = False

    def _make_room(self, rows: int) -> None:
        size = self.encoder.size
        room = self.sums.shape[-1]
        if size <= room:
            return
        if not self.fits(size):
            raise TooWide(self.encoder)
        wanted = size + size // 32 if room or self.streamed else size  # room for late levels spares a copy
        lanes = lane_count(8 * len(self.sums) * len(self.counts) * wanted**2, rows, len(self.counts))
        grown = np.zeros((len(self.sums), lanes, len(self.counts), wanted, wanted))
        if room:
            grown[:, 0, :, :room, :room] = self._joined()
        self.sums = grown

    def _add_block(self, block: Block, shift: Floats) -> None:
        cells = block.rows.cells
        weights = NO_WEIGHTS if block.rows.weights is None else block.rows.weights
        lanes = self.sums.shape[1]
        pieces = describe(block.dense)
        sparse = block.sparse
        trusted = len(self.encoder.plain) if self.trust else 0
        lows = low_parts(block)
        plain = 0 if self.encoder.sparse else len(self.encoder.plain)
        ranges = np.zeros((lanes, len(self.counts), 2, plain))  # a shift is one of the column's values

        def work_on(lane: int, share: Share) -> None:
            if self.exact:
                from leastwise.data.moments.exact_kernels import accumulate_exactly

                accumulate_exactly(pieces, describe(lows), shift, sparse, cells, weights, share, *self.sums[:, lane])
            else:
                sums = self.sums[0, lane]
                accumulate(pieces, shift, trusted, sparse, cells, weights, share, sums, ranges[lane])

        in_lanes(work_on, len(cells), len(shift) + 1, sparse, self.sums.shape[1:], 4 if self.exact else 1)
        if plain:
            ends = ranges[:, : self.selector.assignment.test_cell].reshape(-1, plain) + shift[:plain]
            ends[:, self.unplaced[:plain]] = np.nan
            self.encoder.widen(slice(plain), ends)

    def _joined(self) -> Floats:
        """The sums of all the lanes together."""
        if self.sums.shape[1] == 1:
            return self.sums[:, 0]
        if not self.exact:
            return self.sums.sum(axis=1)
        total = sum((Double(*self.sums[:, lane]) for lane in range(self.sums.shape[1])), Double(0.0))
        return np.stack([total.high, total.low])

    def finish(self) -> Moments:
        self._make_room(0)
        size = self.encoder.size
        sums = self._joined()
        flat = sums.reshape(-1, *sums.shape[2:])
        step = 1 if size > 256 else len(flat)
        in_parallel(lambda first: mirror(flat, first, first + step), range(0, len(flat), step), 4.0 * flat.size)
        gram = Double(*sums[:, :, :size, :size]) if self.exact else sums[0, :, :size, :size]
        squares = rounded(gram).diagonal(axis1=1, axis2=2).max(axis=0)
        if not squares.max() < 1e290:
            raise _Unclean if self.trust else _out_of_range(self.encoder, int((squares < 1e290).argmin()), "large")
        shift = np.zeros(self.encoder.one) if self.shift is None else self.shift
        return Moments(self.encoder, shift, gram, self.counts, self.reservoir)


def low_parts(block: Block) -> list[np.ndarray]:
    """What rounding took from each of the block's dense matrices, or nothing if it took nothing."""
    if not any(low is not None and low.any() for low in block.dense_low):
        return []
    pairs = zip(block.dense, block.dense_low, strict=True)
    return [np.broadcast_to(0.0, high.shape) if low is None else low for high, low in pairs]


def _out_of_range(encoder: Encoder, column: int, size: str) -> DataError:
    firsts = {first: name for name, first in encoder.plain_index.items()} | {encoder.one: "the weights"}
    firsts |= {first: spell_term(term) for term, first in encoder.derived.items()}
    firsts |= {first: spell(target) for target, first in encoder.targets.items()}
    firsts |= {first: spell_term(term) for term, levels in encoder.levels.items() for first in levels.values()}
    name = firsts[max(first for first in firsts if first <= column)]
    return DataError(f"The values of {name} are too {size} to square in double precision. Change their units.")


def gather_moments(
    passes: Passes, encoder: Encoder, selector: Selector, fits: Callable[[int], bool], reservoir: Reservoir | None
) -> Moments:
    """The main pass, into moments. It raises `TooWide` on meeting more raw columns than `fits` allows.

    Dense columns in memory are not searched for gaps: any shows in the sums, and the pass then starts again.
    """
    streamed = bool(encoder.coded) and passes.source.rows is None
    start = partial(Accumulator, encoder, selector, fits, streamed, reservoir=reservoir)
    if passes.source.in_memory and not encoder.sparse:
        with suppress(_Unclean):
            return passes.gather(selector.columns, partial(start, trust=True), "Reading")
    return passes.gather(selector.columns, partial(start, trust=False), "Reading")


def refine(passes: Passes, selector: Selector, moments: Moments) -> Moments:
    """The same moments in double-double. Only columns far from 0 are shifted, since there subtraction is exact."""
    one = len(moments.shift)
    present = np.maximum(moments.known_weights(), 1e-300)
    offset = moments.gram[:, one, :one].sum(axis=0) / present
    variance = moments.gram.diagonal(axis1=1, axis2=2)[:, :one].sum(axis=0) / present - offset**2
    mean = moments.shift + offset
    shift = np.where(mean**2 > 400 * variance, mean, 0)
    encoder = moments.encoder
    clean = not (encoder.gaps or encoder.left_out["gaps"] or encoder.sparse)
    start = partial(Accumulator, encoder, selector, lambda _size: True, False, clean, shift)
    return passes.gather(selector.columns, start, "Refining")
