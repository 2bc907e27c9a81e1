"""The repository's generated files. `python -m clawline.generated` writes them, from its root."""

import json
from pathlib import Path

from clawline.event_schemas import event_files
from clawline.home import env_template
from clawline_shared.contracts.commands import Status
from clawline_shared.contracts.core import Record
from clawline_shared.contracts.events import Event
from clawline_shared.contracts.outputs import CONTRACTS, QUESTION, Question, schema_of
from clawline_shared.contracts.report import Report
from clawline_shared.project_file import ProjectFile


def generated_files() -> dict[str, str]:
    models: dict[str, type[Record]] = {
        f"outputs/{duty}.{name.partition('.')[0]}": model
        for duty, contract in CONTRACTS.items()
        for name, model in contract.files.items()
    }
    models |= {
        f"outputs/{QUESTION.partition('.')[0]}": Question,
        "clawline-toml": ProjectFile,
        "event": Event,
        "report": Report,
        "status": Status,
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        ".env.example": env_template(),
        **event_files(),
        **{
            f"schemas/{name}.schema.json": json.dumps(dialect | schema_of(model), indent=2) + "\n"
            for name, model in models.items()
        },
    }


if __name__ == "__main__":
    for name, text in generated_files().items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
