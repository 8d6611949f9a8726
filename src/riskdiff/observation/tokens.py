"""A column as a short list of possibilities, over which any evidence is a vector of likelihoods."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tokens:
    """A column's tokens are its points, and then its bins."""

    cell: int
    """The column's first cell."""
    points: tuple[tuple[float, ...], ...]
    """The cells of each level of a category, or of each atom: a value that many rows have."""
    edges: tuple[float, ...] = ()
    """The bins of a number's other values. A column without bins is discrete."""
    is_number: bool = True
    atoms_are_exact: bool = False
    """Whether a noisy cell is never an atom, as where noise grows with the value."""
    scaled_by: int | None = None
    """The position of a category whose levels each give this number a scale of their own."""
    has_gaps: bool = False

    def __len__(self) -> int:
        return len(self.points) + max(len(self.edges) - 1, 0)

    @property
    def cells(self) -> slice:
        return slice(self.cell, self.cell + (len(self.points[0]) if self.points else 1))
