"""A RAG diagnosis on the runs: a configuration has its own figures, and the parent the best's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cafe_adapters.analysis.diagnosis_tables import REFUSALS, RETRIEVAL
from cafe_adapters.tracking.configurations import Child
from cafe_adapters.tracking.runs import Content

if TYPE_CHECKING:
    from cafe_adapters.analysis.diagnosis import Diagnosis

# By table, the metric for each of its columns.
_METRICS = {
    "retrieval": {name: name for name in RETRIEVAL},
    "headroom": {"retrieval": "retrieval_headroom", "generation": "generation_headroom"},
    "failures": {n: n for n in ("retrieval_fault", "generation_fault", "right_without_evidence")},
    "refusals": {name: name for name in REFUSALS},
}


def add_diagnosis(diagnosis: "Diagnosis", parent: Content, children: Sequence[Child]) -> None:
    """`children` are in order of rank."""
    runs = {child.configuration["position"]: [child.content] for child in children}
    runs[children[0].configuration["position"]].append(parent)
    for name, metrics in _METRICS.items():
        table = getattr(diagnosis, name)
        if not table.empty:
            parent.tables[f"diagnosis_{name}"] = table.drop(columns=["configuration", "levels"])
        for row in table.to_dict("records"):
            for content in runs[row["configuration"]]:
                content.metrics |= {f"rag/{key}": row[column] for column, key in metrics.items()}
                if name == "headroom":
                    content.tags["cafe.fix_first"] = row["fix_first"]
                    content.tags["cafe.retrieval_headroom"] = row["source"]
                    if row["source"] == "gold run":
                        content.metrics["rag/gold_score"] = row["gold_score"]
