"""Merges the bindings that Blocq takes into large regions that form no cycle with the host.

Every binding gets a stage. The host's bindings of a stage run first and its regions after them, so a host
binding that reads a region's result starts the next stage. What Blocq takes in one stage is a region.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(eq=False)
class Step:
    """One binding of a dataflow block."""

    #: Its place in the block.
    index: int
    inputs: list["Step"]
    #: Whether it may be a member of a region.
    taken: bool = False
    #: Whether it makes a region worth calling.
    is_work: bool = False
    #: Whether each region that reads it computes it again, as for a weight or a dequantize. Its value then
    #: does not cross from one region to another, and the region that reads it sees the 8-bit tensor behind
    #: it.
    is_repeated: bool = False
    #: Whether it is read after the block.
    is_output: bool = False
    #: Whether later bindings may depend on it through the sizes in their types.
    defines_sizes: bool = False
    #: Whether it picks from a tuple, which cannot leave the region that made it.
    is_tuple_item: bool = False
    stage: int = 0
    earliest_stage: int = 0
    users: list["Step"] = field(default_factory=list)


@dataclass
class Region:
    #: In the block's order.
    steps: list[Step]
    outputs: list[Step]


def _assign_stages(steps: Sequence[Step]) -> None:
    floor = 0
    for step in steps:
        if step.taken and step.is_tuple_item:
            step.stage = step.inputs[0].stage
        elif step.taken:
            step.stage = max([floor, step.earliest_stage, *(source.stage for source in step.inputs)])
        else:
            step.stage = max([floor, *(source.stage + source.taken for source in step.inputs)])
        if step.defines_sizes:
            floor = step.stage


def _connected_groups(steps: Sequence[Step]) -> list[list[Step]]:
    groups: list[list[Step]] = []
    seen: set[Step] = set()
    for start in steps:
        if start.taken and start not in seen:
            seen.add(start)
            group = [start]
            for step in group:
                found = {
                    other for other in step.inputs + step.users if other.taken and other.stage == step.stage
                }
                group += found - seen
                seen |= found
            groups.append(group)
    return groups


def _dissolve(group: Sequence[Step]) -> None:
    """Delays a group with no real work if only later regions read it, and else leaves it to the host."""
    readers = [user for step in group for user in step.users if not user.taken or user.stage != step.stage]
    can_wait = (
        bool(readers) and all(user.taken for user in readers) and not any(step.is_output for step in group)
    )
    for step in group:
        if can_wait:
            step.earliest_stage = min(user.stage for user in readers)
        else:
            step.taken = False


def _dissolve_idle_groups(steps: Sequence[Step]) -> None:
    while True:
        _assign_stages(steps)
        idle = [group for group in _connected_groups(steps) if not any(step.is_work for step in group)]
        if not idle:
            return
        # The earliest first: once those are the host's, later ones may fall into an earlier stage's region.
        first = min(group[0].stage for group in idle)
        for group in idle:
            if group[0].stage == first:
                _dissolve(group)


def _close(members: Sequence[Step], needed: set[Step]) -> Region:
    """The region that computes the members in `needed`. Adds what it reads to `needed`."""
    outputs = [step for step in members if step in needed]
    allowed, inside, pending = set(members), set(outputs), list(outputs)
    while pending:
        for source in pending.pop().inputs:
            if source not in allowed and not source.is_repeated:
                needed.add(source)
            elif source not in inside:
                inside.add(source)
                pending.append(source)
    return Region(sorted(inside, key=lambda step: step.index), outputs)


def form_regions(steps: Sequence[Step]) -> list[Step | Region]:
    """The regions and the host's bindings, in an order in which they can run."""
    for step in steps:
        for source in step.inputs:
            source.users.append(step)
    _dissolve_idle_groups(steps)
    members: dict[int, list[Step]] = {}
    for step in steps:
        if step.taken:
            members.setdefault(step.stage, []).append(step)
    groups = [*members.values(), *([step] for step in steps if not step.taken)]
    groups.sort(key=lambda group: (group[0].stage, group[0].taken, group[0].index))

    needed = {step for step in steps if step.is_output}
    order: list[Step | Region] = []
    for group in reversed(groups):
        first = group[0]
        if first.taken:
            if (region := _close(group, needed)).outputs:
                order.append(region)
        elif first in needed or not first.is_repeated:
            needed.update(first.inputs)
            order.append(first)
    return order[::-1]
