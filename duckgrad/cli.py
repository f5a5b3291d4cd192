"""The `duckgrad` command."""

import argparse
import importlib.util
import os
import sys
from collections.abc import Sequence

from duckgrad.errors import DeviceError, missing_extra
from duckgrad.version import __version__


class CommandError(Exception):
    """A failure that the user can mend, shown as one line."""


def _check_plot(path: str) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    formats = FigureCanvasBase.get_supported_filetypes()
    if os.path.splitext(path)[1][1:].lower() not in formats:
        raise CommandError(f"cannot plot to {path}: end its name with .png, .svg or .pdf.")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise CommandError(f"cannot plot to {path}: there is no folder {folder}.")


def _demo(options: argparse.Namespace) -> int:
    from duckgrad import demo

    for package in ("scipy",) if options.plot is None else ("scipy", "matplotlib"):
        if importlib.util.find_spec(package) is None:
            raise CommandError(missing_extra("the demo", package, "demo"))
    if options.plot is not None:
        _check_plot(options.plot)
    demo.run(options.device, options.plot)
    return 0


def _doctor(_: argparse.Namespace) -> int:
    from duckgrad import doctor

    return doctor.main()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="duckgrad", description="NaN-safe, compiled gradients of plain NumPy code."
    )
    parser.add_argument("--version", action="version", version=f"duckgrad {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="fit the Mauna Loa CO2 record, gaps and all")
    demo.add_argument("--plot", metavar="FILE", help="draw the fit to a .png, .svg or .pdf file")
    demo.add_argument(
        "--device", metavar="NAME", default="cpu", help="cpu (default), metal, cuda or opencl"
    )
    demo.set_defaults(run=_demo)

    doctor = commands.add_parser("doctor", help="list devices and versions, and test each device")
    doctor.set_defaults(run=_doctor)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit status."""
    options = _parser().parse_args(argv)
    try:
        return int(options.run(options))
    except (CommandError, DeviceError, OSError) as error:
        print(f"duckgrad: {error}", file=sys.stderr)
        return 1
