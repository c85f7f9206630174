"""Prints the JSON Schema of a solution file: ``python -m ermopt.io.solution_schema``."""

import json

from ermopt.io.solution_file import json_schema


def schema_text() -> str:
    """Return the schema with a line for each key of each type, so that a change is easy to see."""
    return _laid_out(json_schema(), 0) + "\n"


def _laid_out(schema: object, depth: int, key: str = "") -> str:
    if not isinstance(schema, dict) or not (
        key in ("$defs", "properties") or "properties" in schema
    ):
        return json.dumps(schema)
    if "shape" in schema.get("properties", ()):  # an array is one value
        return json.dumps(schema)
    indent = "  " * (depth + 1)
    lines = [f'{indent}"{k}": {_laid_out(value, depth + 1, k)}' for k, value in schema.items()]
    return "{\n" + ",\n".join(lines) + "\n" + "  " * depth + "}"


if __name__ == "__main__":
    print(schema_text(), end="")
