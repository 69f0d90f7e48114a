"""Prints an agent's tools as JSON. `tollhouse init` and `check` run it for --tools.

python -m tollhouse.tool_schemas shop.agent:agent > tools.json
"""

import argparse
import contextlib
import json
import pkgutil
import sys

from ._tools import tool_schemas

__all__: list[str] = []


def _main() -> int:
    parser = argparse.ArgumentParser(
        "python -m tollhouse.tool_schemas", description="Print an agent's tools as JSON."
    )
    parser.add_argument("source", metavar="MODULE:ATTRIBUTE", help="an agent or a list of tools")
    source = parser.parse_args().source
    if ":" not in source:
        parser.error(f"{source!r} names no attribute: write it as in shop.agent:agent")
    del sys.argv[1:]  # The module may read its own arguments as it loads.
    try:
        # What the module prints as it loads must stay out of the JSON.
        with contextlib.redirect_stdout(sys.stderr):
            schemas = tool_schemas(pkgutil.resolve_name(source))
    except Exception as error:
        parser.error(f"cannot read the tools of {source}: {type(error).__name__}: {error}")
    print(json.dumps(schemas, indent=2))
    return 0


if __name__ == "__main__":
    sys.exit(_main())
