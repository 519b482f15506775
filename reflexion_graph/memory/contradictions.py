"""Finding the rules in use that a new rule seems to contradict, so that a person can be told."""

from collections.abc import Sequence

import numpy as np

from reflexion_graph.memory import in_use
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.records import Rule
from reflexion_graph.memory.wording import seem_to_contradict

_NEIGHBOURS = 8


def contradicted(namespace: Namespace, rules: Sequence[Rule]) -> dict[str, list[str]]:
    """For each of these rules, the ids of the shared rules in use, or earlier among them, that it opposes."""
    rules = [rule for rule in rules if rule.user is None]
    if not rules:
        return {}
    held = in_use.shared_rules(namespace)
    vectors = np.array(namespace.embed([rule.text for rule in rules]))
    found = {}
    for at, (rule, vector) in enumerate(zip(rules, vectors, strict=True)):
        near = held.nearest(rule.text, _NEIGHBOURS)
        near += [(rules[each], vectors[each]) for each in np.argsort(vectors[:at] @ vector)[-_NEIGHBOURS:]]
        found[rule.id] = [
            other.id
            for other, other_vector in near
            if other.id not in (rule.id, *rule.hides)
            and rule.id not in other.hides
            and rule.overlaps(other)
            and not other.has_expired()
            and seem_to_contradict(rule.text, other.text, float(vector @ other_vector))
        ]
    return {key: list(dict.fromkeys(ids)) for key, ids in found.items() if ids}
