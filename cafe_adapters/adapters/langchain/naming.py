"""Short, stable names for the parts of a tree."""

from collections import Counter
from itertools import count

from cafe_adapters.adapters.langchain.tree import Node

_PARTS = ("llm", "retriever", "prompt")


def name_parts(root: Node, *, prefix: str = "") -> None:
    """Name every part. The user's own names come first, so they are never the numbered ones.

    Args:
        prefix: The knob that this tree is a level of. Its core takes that very name.
    """
    nodes = [node for node in root.below(fixed=True) if node.kind]
    alike = Counter((node.place.owner, node.kind) for node in nodes)
    taken = {
        spec.id for node in nodes if node.kind == "fields" for spec in node.value.fields.values()
    }
    waiting = []
    for node in nodes:
        if prefix and node is root.core() and node.kind in _PARTS:
            node.name = prefix
        elif node.kind == "alternatives":  # several can share an id, and then switch together
            node.name = node.value.which.id
            taken.add(node.name)
        elif node.kind == "tool":
            node.name = node.value.name
        elif node.kind in (*_PARTS, "step"):
            waiting.append(node)
    waiting.sort(key=lambda node: (_owners(node), node.kind != "step" and not _given(node)))
    for node in waiting:
        owner = node.place.owner
        wanted = node.name or _given(node)
        if not wanted:
            wanted = _describing(node, only=alike[owner, node.kind] == 1)
            if within := (owner.name if owner else prefix):
                wanted = f"{within}.{wanted}"
        numbered = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
        node.name = next(name for name in numbered if name not in taken)
        taken.add(node.name)


def _owners(node: Node) -> int:
    return 1 + _owners(node.place.owner) if node.place.owner else 0


def _given(node: Node) -> str | None:
    return node.place.run_name or getattr(node.value, "__dict__", {}).get("name")


def _describing(node: Node, *, only: bool) -> str:
    place, kind = node.place, str(node.kind)
    owner = place.owner.kind if place.owner else None
    if only and owner != "alternatives" and not (owner and kind == "retriever"):
        return kind
    if place.variable and place.variable not in ("model", "system_message"):
        return place.variable
    return f"{place.scope}.{kind}" if place.scope else kind
