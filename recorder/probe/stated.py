"""The parts of a source whose format says what its fields are, so that nothing is guessed from their names."""

from __future__ import annotations

from recorder.probe.parts import LeftOut, ProbedPart
from recorder.probe.roles import FieldRole
from recorder.probe.topics import ProbedTopic


def stated_parts(topic: ProbedTopic) -> tuple[list[ProbedPart], list[LeftOut]]:
    parts = []
    for stated in topic.found.layout or ():
        field = topic.fields.get(stated.path)
        if field and field.size:
            chosen, whole = stated.chosen, (field.size,)
            path, shape = (
                (f"{field.path}.{chosen.start}:{chosen.stop}", (len(chosen),)) if chosen else (field.path, whole)
            )
            role = FieldRole("command" if stated.feature.startswith("action") else "state", stated.guess)
            names = list(stated.names) if stated.names and len(stated.names) == shape[0] else None
            parts.append(ProbedPart(topic, role, [field], path, field.words, shape, names, stated=stated))
    used = {path for part in parts for path in part.paths}
    unused = [path for path, field in topic.fields.items() if field.size and path not in used]
    return parts, [LeftOut(topic, path, "no usual feature of this format") for path in unused]
