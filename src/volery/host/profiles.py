"""Access rules, as the arguments of bubblewrap or of macOS's sandbox-exec."""

from pathlib import Path

from volery.host.access import Access

TMP = Path("/tmp")


def bwrap_arguments(rules: dict[Path, Access], network: bool) -> list[str]:
    arguments = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    arguments += ["--share-net"] if network else []
    arguments += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", str(TMP)]
    # Root needs no capability to write the kernel's settings.
    arguments += ["--ro-bind", "/proc/sys", "/proc/sys"]
    # The folders that lead to a workspace under /tmp would be writable, and forget what is written.
    leads = {TMP / path.parts[2]: Access.NONE for path in rules if TMP in path.parents}
    leads = {} if rules.get(TMP, Access.NONE) is not Access.NONE else leads
    # What is mounted cannot be renamed, and so cannot be moved from under its rule.
    mounts = leads | dict.fromkeys(_pinned(rules), Access.WRITE) | rules
    sealed = []
    for path, access in sorted(mounts.items()):
        if access is not Access.NONE:
            arguments += ["--bind" if access is Access.WRITE else "--ro-bind", str(path), str(path)]
        elif not path.is_dir():
            arguments += ["--ro-bind", "/dev/null", str(path)]
        elif path != TMP:
            arguments += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)]
    return [*arguments, *sealed, "--"]


def seatbelt_arguments(rules: dict[Path, Access], scratch: Path, network: bool) -> list[str]:
    """Paths are passed as parameters, so that none is ever read as part of the profile."""
    forms = {
        Access.NONE: "(deny file-read* file-write* {0})",
        Access.READ: "(allow file-read* {0}) (deny file-write* {0})",
        Access.WRITE: "(allow file-read* file-write* {0})",
    }
    steps = [(path, "subpath", forms[access]) for path, access in rules.items()]
    steps.append((scratch, "subpath", forms[Access.WRITE]))
    steps += [(path, "literal", "(deny file-write-unlink {0})") for path in _pinned(rules)]
    profile = Path(__file__).with_name("seatbelt.sb").read_text()
    arguments = ["-D", f"NETWORK={'yes' if network else 'no'}"]
    for number, (path, kind, form) in enumerate(steps):
        arguments += ["-D", f"P{number}={path}"]
        profile += form.format(f'({kind} (param "P{number}"))') + "\n"
    return [*arguments, "-p", profile, "--"]


def access_at(path: Path, rules: dict[Path, Access]) -> Access:
    return next((rules[p] for p in (path, *path.parents) if p in rules), Access.READ)


def _pinned(rules: dict[Path, Access]) -> list[Path]:
    """The writable folders that lead to something protected."""
    protected = (path for path, access in rules.items() if access is not Access.WRITE)
    parents = {parent for path in protected for parent in path.parents}
    return sorted(parent for parent in parents if access_at(parent, rules) is Access.WRITE)
