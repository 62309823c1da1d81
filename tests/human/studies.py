"""Small real studies, and stand-ins for the people who fill in their sheets."""

import csv

import cafe_adapters as ca
from cafe_adapters.human import HumanRating, add_ratings, draw_sample

GRADE = ca.Rubric.ordinal("grade", ["Wrong: no use", "Partly", "Right: all there"])
AWKWARD = [
    "=1+1",
    "+1+1",
    "-1+1",
    "@SUM(1,1)",
    ' =CONCAT("a";"b")',
    "a;=1+1",
    "007",
    "3/4",
    "1e5",
    "May 5",
    "true",
    'He said "no", then left;\nso did she',
    "naïve 日本語 🙂",
    "_x0041_",
    "#N/A",
    "1969",
]


def graded(config, item):
    """An answer that starts with the score it deserves, the same in both styles."""
    number = int(item["id"])
    return f"{number % 3} because" + " of several reasons" * (config["style"] == "wordy")


def deserved(output):
    return int(output[0])


def likes_words(output):
    return 2 if "several" in output else deserved(output)


def items(count):
    return [{"id": str(n), "text": f"Question {n}?", "reference": f"ref {n}"} for n in range(count)]


def run(system=graded, *, count=12, name="study", resume=None, **options):
    settled = {"factors": {"style": ["terse", "wordy"]}, "rubric": GRADE, "judge": likes_words}
    study = ca.Study(name, system=system, **{"dataset": items(count), **settled, **options})
    return study.run(track=False, resume=resume, progress=False)


def awkward_run():
    """A question, a reference and an answer that are each one of the awkward texts."""
    dataset = [{"id": n, "text": text, "reference": text} for n, text in enumerate(AWKWARD)]
    return run(lambda config, item: AWKWARD[int(item["id"])], dataset=dataset, judge=None)


def output(cell):
    return cell.answer.output.strip('"')


def rate(result, *, rater="ann", score=deserved, first=None, **options):
    sample = draw_sample(result, **options)[:first]
    return add_ratings(result, [HumanRating(key, rater, score(output(c))) for key, c in sample])


def read_rows(path, **options):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


def write_rows(path, rows, encoding="utf-8", **options):
    with open(path, "w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def filled(result, path="ann.csv", **options):
    """The rows of a new sheet, each with the score it deserves."""
    rows = read_rows(ca.answer_sheet(result, path, **options))
    return [{**row, "score": deserved(row["answer"])} for row in rows]


def by_people(result):
    return result.verdicts[result.verdicts["rater_kind"] == "human"]
