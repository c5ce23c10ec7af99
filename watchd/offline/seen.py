"""The names of all the events of a replay, so that each counts once."""

from array import array

_FIRST_SIZE = 4096


class Seen:
    """A hash table of the names' hashes, in 11 to 22 bytes each. A set takes 80, and most of a scan's memory."""

    def __init__(self) -> None:
        self._slots, self._room = array("q", [0]) * _FIRST_SIZE, _FIRST_SIZE * 3 // 4

    def add(self, number: int) -> bool:
        """Whether it was there already."""
        slots, place = self._slots, number % len(self._slots)
        while found := slots[place]:
            if found == number:
                return True
            place -= 1  # below 0, it goes on from the end
        slots[place] = number
        self._room -= 1
        if not self._room:
            self._grow()
        return False

    def numbers(self) -> "array[int]":
        return array("q", filter(None, self._slots))

    def merge(self, numbers: "array[int]") -> bool:
        """Takes them all if none was there already, and says whether it did."""
        while self._room <= len(numbers):
            self._grow()
        slots, size = self._slots, len(self._slots)
        taken: list[int] = []
        for number in numbers:
            place = number % size
            while found := slots[place]:
                if found == number:
                    for each in taken:
                        slots[each] = 0
                    return False
                place -= 1
            slots[place] = number
            taken.append(place)
        self._room -= len(numbers)
        return True

    def _grow(self) -> None:
        old, size = self._slots, 2 * len(self._slots)
        self._slots = slots = array("q", [0]) * size
        self._room += len(old) * 3 // 4
        for number in filter(None, old):
            place = number % size
            while slots[place]:
                place -= 1
            slots[place] = number
