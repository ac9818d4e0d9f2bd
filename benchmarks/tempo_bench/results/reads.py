"""The files that a user's model read in a run, and whether two runs read the same.

`Reads` maps a name for each file to its fingerprint. A name is relative to the model's folder, or
starts with "./" if the code opens the file relative to the working folder. The name of a folder
that the code listed ends with a slash.
"""

Reads = dict[str, str]

# What may stand in place of a fingerprint.
MISSING = "missing"  # the file was not there
CHANGED = "changed"  # the file was read twice, with different contents
WRITTEN = "written"  # the file is the code's own output, such as a log
REWRITTEN = "rewritten "  # before a fingerprint: the code read the file, and then wrote it


def inputs_of(reads: Reads, *, listings: bool = True) -> Reads:
    """`reads` without the files that the code wrote itself and, if asked, without folders."""
    return {
        name: found
        for name, found in reads.items()
        if not found.startswith((WRITTEN, REWRITTEN)) and (listings or not name.endswith("/"))
    }


def disagree(first: Reads, second: Reads) -> bool:
    """Whether two runs read different contents from the same file. Folders do not count."""
    others = inputs_of(second, listings=False)
    return any(others.get(name, found) != found for name, found in inputs_of(first).items())
