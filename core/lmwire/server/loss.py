"""What a translation between two wires could not keep."""

from msgspec import Struct


class Loss(Struct, frozen=True):
    """Something that a translation lacks, or says less exactly than the original did."""

    what: str
    why: str
    part_index: int | None = None

    def __str__(self) -> str:
        where = "" if self.part_index is None else f" (part {self.part_index})"
        return f"{self.what}{where}: {self.why}"
