"""The stated limits of a formula. Each is checked before the work that it bounds."""

MAX_LENGTH = 200_000
"""Characters."""

MAX_NESTING = 32
"""Brackets, calls, signs and powers inside one another."""

MAX_DEPTH = 100
"""Operations that feed one another in one piece of arithmetic."""

MAX_DEGREE = 50
"""The degree of a polynomial, and the factors of an interaction."""

MAX_COLUMNS = 25_000
"""Columns beyond the number that the table has. A category counts as one, since its levels are not known here."""

MAX_REWORK = 10
"""Terms handled on the way to the result, as a multiple of the columns allowed."""
