"""Where the package keeps its data. Listing it imports nothing heavy."""

from pathlib import Path

SUITES = Path(__file__).parent.with_name("suites")
PUBLISHED = Path(__file__).parent.with_name("published")


def suite_names() -> list[str]:
    """The names of the built-in suites."""
    return sorted(path.stem for path in SUITES.glob("*.toml"))
