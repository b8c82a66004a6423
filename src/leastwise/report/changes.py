"""What `Model.check` gives, and `leastwise check` prints."""

from leastwise.errors import count
from leastwise.report.wording import aligned, figure, paragraph
from leastwise.results.drift import Changes

LEAST_ROWS, MOST_ROWS = 16, 200
"""Flagged variables are shown past the first of these."""
REASONS = {
    "gaps": "more gaps",
    "unseen": "new levels",
    "outside": "out of range",
    "shift": "shifted",
    "spread": "spread differently",
}
KEY = (
    "shift is the change in what the variable adds to the average prediction, on the fitted scale. The others are "
    "the shares of rows with a gap, a level that fitting never saw, or a value outside the fitted range."
)


class Check(Changes):
    def __repr__(self) -> str:
        verdict = "Nothing has changed enough to matter" if self.ok else "Something has changed since fitting"
        lines = [f"{verdict}, in {count(self.rows, 'row')}."]
        if self.error is not None:
            name = "RMSE" if self.metric == "rmse" else "mean deviance"
            held_out = f"; on held-out rows it was {figure(self.held_out_error)}" if self.held_out_error else ""
            lines.append(f"The {name} is {figure(self.error)}{held_out}.{'  <- much larger' * self.error_flagged}")
        rows = [["variable", "shift", "gaps", "unseen", "outside", ""]]
        notable = self.table.head(min(max(len(self.reasons), LEAST_ROWS), MOST_ROWS))
        for term, shift, *shares, is_flagged in notable.rows():
            reason = f"<- {REASONS[self.reasons[term][0]]}" if is_flagged else ""
            rows.append([term, figure(shift, 3), *(f"{share:.1%}" if share else "-" for share in shares), reason])
        lines += ["", *aligned(rows, (0, 5), 40)]
        if (rest := len(self.table) - len(rows) + 1) > 0:
            lines.append(f"  and {count(rest, 'more variable')}")
        return "\n".join([*lines, "", *paragraph(KEY, "  ")])
