"""Which of the statements above a check could change its result. No others are run.

A statement is *needed* if the check reads what it wrote, directly or through others. One that only
*may matter* is run too, with a short timeout: it shares a needed statement's cell, mentions an
object that can be changed, or is overwritten by a statement that might fail.

The analysis can take cubic time, so it has a budget. Past that, all the student's own code is run.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from rlcourse.classroom.grading.statements import Statement

Slice = dict[Statement, bool]  # whether it is needed
_MAX_STEPS = 3_000_000  # for one notebook, which is about a second


class _OverBudget(Exception):
    pass


class Slicer:
    """`setup_statements` are the instructor's setup, which has always been run."""

    def __init__(
        self, statements: Sequence[Statement], setup_statements: Sequence[Statement] = ()
    ) -> None:
        self.statements, self.steps = statements, 0
        with contextlib.suppress(_OverBudget):  # `gave_up` reports it
            self._index(setup_statements)

    @property
    def gave_up(self) -> bool:
        return self.steps > _MAX_STEPS

    def above(self, position: int, names: Collection[str]) -> Slice:
        """For a check that comes before statement number `position`, and reads these names."""
        with contextlib.suppress(_OverBudget):  # then all of the student's code is needed
            return self._above(position, names)
        own = (
            e
            for e in self.statements[:position]
            if (e.stateless or not e.from_course) and not e.checks
        )
        return dict.fromkeys(own, True)

    def _count_steps(self, steps: int) -> None:
        self.steps += steps
        if self.gave_up:
            raise _OverBudget

    def _index(self, setup_statements: Sequence[Statement]) -> None:
        statements = self.statements
        self.binders: dict[str, list[Statement]] = defaultdict(list)
        for each in (*setup_statements, *statements):
            for name in each.binds:
                self.binders[name].append(each)
        modules = {n for n, found in self.binders.items() if all(e.imports for e in found)}
        self.may_read = {each: self._may_read(each) for each in statements}
        self.writers: dict[str, list[Statement]] = defaultdict(list)
        self.stateful = {
            n for n, found in self.binders.items() if not all(e.stateless for e in found)
        }
        for each in statements:
            called = [b for name in self.may_read[each] for b in self.binders.get(name, ())]
            changed = each.changes.union(*(b.changes_later for b in called))
            changed |= each.calls_on.union(*(b.calls_on_later for b in called)) - modules
            self.stateful |= changed - modules
            for name in each.binds | changed:
                self.writers[name].append(each)

    def _above(self, position: int, names: Collection[str]) -> Slice:
        self._count_steps(position)
        needed = self._writers_of(
            {(n, position, position) for n in (*names, "*")}, lambda e: e.replaces
        )
        own = [e for e in self.statements[:position] if not e.from_course and not e.checks]
        found, size = set(needed), -1
        while len(found) > size:
            size = len(found)
            self._count_steps(position + sum(len(self.may_read[each]) for each in own))
            used = set(names).union(*(e.binds | e.reads | e.reads_later for e in found))
            ends = {
                e.cell: e.position
                for e in sorted(found, key=lambda e: e.position)
                if not e.from_course
            }
            has_global_effects = any(e.has_global_effects and not e.from_course for e in found)
            found |= {
                each
                for each in own
                if (each.position < ends.get(each.cell, 0) and not each.defines)
                or (each.has_global_effects and not each.defines)
                or (has_global_effects and each.stateless)
                or self.may_read[each] & used & self.stateful
            }
            reads_to_trace = {
                (n, e.position, t) for e in found for n in e.reads for t in (e.position, position)
            }
            more = self._writers_of(
                reads_to_trace | {(n, position, position) for n in names}, self._always_succeeds
            )
            found |= {each for each in more if each.stateless or not each.from_course}
        return {each: each in needed for each in sorted(found, key=lambda each: each.position)}

    def _writers_of(
        self, reads_to_trace: set[tuple[str, int, int]], overwrites: Callable[[Statement], bool]
    ) -> set[Statement]:
        """The statements that wrote each (name, where it is read, where it may be called). A
        function looks its global names up when it is called, not where it is defined."""
        found, pending = set(), list(reads_to_trace)
        while pending:
            name, read_at, called_at = pending.pop()
            for each in reversed(self.writers.get(name, ())):
                self._count_steps(
                    1 if each.position >= read_at else 4 + len(each.reads | each.reads_later)
                )
                if each.position >= read_at:
                    continue
                found.add(each)
                more = {
                    (n, each.position, t) for n in each.reads for t in (each.position, called_at)
                }
                more |= {(n, called_at, called_at) for n in each.reads_later}
                pending += more - reads_to_trace
                reads_to_trace |= more
                if name in each.binds and name != "*" and overwrites(each):
                    break
        return found

    def _always_succeeds(self, statement: Statement) -> bool:
        self._count_steps(statement.position // 4)
        before = (e for e in self.statements[: statement.position + 1] if e.cell == statement.cell)
        return all(each.stateless for each in before) and not statement.imports

    def _may_read(self, statement: Statement) -> set[str]:
        """All the names that running it might look at, through the functions that it calls."""
        names, pending = set(statement.reads), list(statement.reads)
        while pending:
            for binder in self.binders.get(pending.pop(), ()):
                more = binder.reads_later | (frozenset() if binder.defines else binder.reads)
                self._count_steps(2 + len(more))
                pending += more - names
                names |= more
        return names
