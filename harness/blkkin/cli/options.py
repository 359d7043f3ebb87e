"""Options that several groups of commands share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON array of objects.")]
Inventory = Annotated[
    Path | None,
    typer.Option("--inventory", "-i", help="Ansible inventory to use in place of local nodes."),
]
