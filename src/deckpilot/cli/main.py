"""The `deckpilot` command."""

import io
import os
import sys

import typer

from deckpilot.cli.build import build
from deckpilot.cli.check import check
from deckpilot.cli.demo import demo
from deckpilot.cli.doctor import doctor
from deckpilot.cli.evaluate import evaluate
from deckpilot.cli.export import export
from deckpilot.cli.flash import flash
from deckpilot.cli.fly import fly
from deckpilot.cli.geopose import geopose
from deckpilot.cli.import_ import import_
from deckpilot.cli.listen import listen
from deckpilot.cli.predict import predict
from deckpilot.cli.profile import profile
from deckpilot.cli.quantize import quantize
from deckpilot.cli.record import record
from deckpilot.cli.render import render
from deckpilot.cli.report import report
from deckpilot.cli.sim import sim
from deckpilot.cli.study import study
from deckpilot.cli.train import train
from deckpilot.errors import DeckpilotError
from deckpilot.files.signals import unwinding_on_signals
from deckpilot.files.staging import NO_ROOM

app = typer.Typer(
    help="From a neural network to a Crazyflie in flight.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(demo, render, train, evaluate, check, quantize, build, predict, profile, export),
    *(flash, doctor, fly, sim, report, record, listen),
):
    app.command()(command)
app.command("import")(import_)
app.add_typer(study, name="study")
app.add_typer(geopose, name="geopose")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does
    try:
        with unwinding_on_signals():
            try:
                app()
            finally:
                _flush_output()
    except DeckpilotError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory; close other programs, or give less at a time")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        remedy = "; make room, or write to another disk" if error.errno in NO_ROOM else ""
        sys.exit(f"error: {place}{error.strerror or error}{remedy}")


def _flush_output() -> None:
    """Here, since a failure at the interpreter's own exit could not be explained."""
    try:
        print(end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # whoever reads has seen enough
            error.filename = "standard output"
            raise
