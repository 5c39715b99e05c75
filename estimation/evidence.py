"""The files that a campaign stores for each model trained or scored on it: card, scores, tables and plots."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic_core import to_json

from acquisition.atomic import atomic_write, defer_locked_file_errors
from acquisition.campaign import Campaign, make_file_stem
from acquisition.journal import get_timestamp
from acquisition.key_map import Codec, KeyMap
from acquisition.output_paths import check_output_path
from acquisition.tables.csv_writer import write_csv
from estimation.interface import Evaluation
from learning.card import Card
from learning.card_format import decode_card, encode_card
from learning.model_file import Model

_DIRECTORY, FILE_NAME, _SCORES_FILE = "models", "evidence.json", "scores.csv"


@dataclass(frozen=True)
class Evidence:
    name: str  # of the model file
    identity: str
    card: Card
    written: str
    about: str = ""  # describes what `evaluate` scored; empty before the first evaluation
    scores: dict[str, float] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)  # file name by title
    plots: dict[str, str] = field(default_factory=dict)


_EVIDENCE = KeyMap(
    Evidence,
    name="name",
    identity="identity",
    card=("card", Codec(encode_card, decode_card)),
    written="written",
    about="about",
    scores="scores",
    tables="tables",
    plots="plots",
)


def get_evidence_directory(campaign: Campaign, identity: str) -> Path:
    return campaign.directory / _DIRECTORY / identity


@defer_locked_file_errors()
def save_evidence(directory: Path, name: str, model: Model, evaluation: Evaluation | None = None) -> None:
    evidence = Evidence(name, model.identity, model.card, get_timestamp())
    if evaluation:
        tables = {title: f"{make_file_stem(title)}.csv" for title in evaluation.tables}
        plots = {title: f"{make_file_stem(title)}.png" for title in evaluation.figures}
        for file_name in (_SCORES_FILE, *tables.values(), *plots.values()):
            check_output_path(directory / file_name, "--out")
        write_csv(directory / _SCORES_FILE, ["score", "value"], evaluation.scores.items())
        for title, table in evaluation.tables.items():
            write_csv(directory / tables[title], list(table.columns), table.itertuples(index=False))
        for title, figure in evaluation.figures.items():
            with atomic_write(directory / plots[title]) as partial_path:
                figure.savefig(partial_path, format="png")
        scores = {name: float(score) for name, score in evaluation.scores.items()}
        evidence = replace(evidence, about=evaluation.about, scores=scores, tables=tables, plots=plots)
    with atomic_write(directory / FILE_NAME) as partial_path:
        partial_path.write_bytes(to_json(_EVIDENCE.encode(evidence), indent=1))


def load_evidence(campaign: Campaign) -> list[Evidence]:
    """Return the campaign's evidence, oldest first. Of models with one file name, only the latest counts."""
    paths = campaign.directory.glob(f"{_DIRECTORY}/*/{FILE_NAME}")
    entries = [_EVIDENCE.decode(json.loads(path.read_bytes())) for path in paths]
    return list({entry.name: entry for entry in sorted(entries, key=lambda entry: entry.written)}.values())
