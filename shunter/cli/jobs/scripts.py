"""Making a job's script from the command line: a file, standard input or a command."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import webencodings

from scheduler.sbatch import directives
from shunter.errors import BadInput

MAX_BYTES = 4 << 20
MAX_NAME_LENGTH = 200
STDIN = "-"
SHELL = re.compile(r"\b(ba|da|k|z)?sh\b")
OWN_FOLDER = re.compile(r"dirname\b.*\$\{?(0|BASH_SOURCE)")
HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*["'\\]?(\w+)""")
SHELL_SUFFIXES = (".sh", ".bash", ".sbatch", ".slurm", ".job")
INTERPRETERS = {".py": "python", ".r": "Rscript", ".jl": "julia", ".pl": "perl", ".rb": "ruby"}


class Script(NamedTuple):
    name: str
    text: str
    source: str = ""
    """The file's own text, if there is a file."""
    is_shell: bool = False
    arguments: Sequence[str] = ()
    file: Path | None = None

    def command(self) -> str:
        """Return what the job runs."""
        if not (self.is_shell and self.arguments):
            return self.text
        lines, first = self.text.split("\n"), len(directives.header(self.text))
        # On the first command's own line, so that errors give the file's line numbers.
        lines[first] = f"set -- {shlex.join(self.arguments)}; {lines[first]}"
        return "\n".join(lines)

    def command_elsewhere(self) -> str:
        """Return what the job runs where the file does not lie, as in a container."""
        if self.is_shell or not self.source:
            return self.command()
        if self.arguments:
            raise BadInput("In a container, only a shell script can take arguments.")
        return self.source

    def on_another_machine(self, *, with_this_folder: bool) -> "Script":
        """Return the script for nodes that lack its file, or have it only in an uploaded folder."""
        if self.is_shell or not self.file or self.text == self.source:
            return self
        if with_this_folder and (path := self.file.resolve()).is_relative_to(Path.cwd()):
            here, there = str(self.file.absolute()), f"./{path.relative_to(Path.cwd())}"
            return self._replace(text=self.text.replace(shlex.quote(here), shlex.quote(there), 1))
        if self.arguments:
            raise BadInput(f"The nodes do not have {self.file}. Use `shunter submit --upload`.")
        return self._replace(text=self.source)

    def warnings(self) -> Iterator[str]:
        for option in sorted({"--dry-run", "--wait"}.intersection(self.arguments)):
            yield f"{option} goes to {self.name}. Shunter's own options come before it."
        if self.is_shell and OWN_FOLDER.search(self.text):
            yield (
                f"{self.name} looks for its own folder, but the job runs a copy. "
                f"`shunter submit bash {self.name}` runs the file where it lies."
            )
        if self.is_shell:
            for number, effect in _harmful_spaces(self.text):
                yield f"{self.name}:{number}: The space at the end of this line {effect}."


def of(words: Sequence[str]) -> Script:
    if not words and sys.stdin.isatty():
        raise BadInput("Say what to run: a script, or a command such as `python train.py`.")
    first, *arguments = words or [STDIN]
    if first == STDIN:
        return of_content(sys.stdin.buffer.read(MAX_BYTES + 1), None, arguments)
    if (content := _read_script(first)) is None:
        return Script(name_of(words), first if is_shell_command(words) else shlex.join(words))
    return of_content(content, Path(first), arguments)


def of_content(content: bytes, file: Path | None, arguments: list[str]) -> Script:
    """Make a script of a file's bytes, or of those from standard input."""
    name = _printable_name(file.name) if file else "stdin"
    return _of_text(name, _decode(content, str(file or name)), arguments, file)


def is_shell_command(words: Sequence[str]) -> bool:
    """Return whether the words are one quoted shell command, and not a program with arguments."""
    return len(words) == 1 and not shutil.which(words[0])


def name_of(words: Sequence[str]) -> str:
    """Name a job after its command: `train.py` for `SEED=1 python train.py --fast`."""
    typed = words[0].split() if is_shell_command(words) else words
    names = [Path(word).name for word in typed if "=" not in word and not word.startswith("-")]
    scripts = [name for name in names[1:2] if Path(name).suffix.lower() in (*INTERPRETERS, ".sh")]
    return _printable_name(next(iter(scripts or names), ""))


def _harmful_spaces(script: str) -> Iterator[tuple[int, str]]:
    endings = set(HERE_DOCUMENT.findall(script))
    for number, line in enumerate(script.split("\n"), start=1):
        if (bare := line.rstrip(" \t")) == line or line.lstrip().startswith("#"):
            continue
        if bare.endswith("\\"):
            yield number, "keeps its \\ from joining it to the next"
        elif bare.lstrip("\t") in endings:
            yield number, "keeps it from ending the here-document"


def _printable_name(text: str) -> str:
    return "".join(filter(str.isprintable, text))[:MAX_NAME_LENGTH]


def _read_script(word: str) -> bytes | None:
    """Read the script that the word names. Return None if it names a program or a command."""
    if not set(word) & set("/.") and shutil.which(word):
        return None
    try:
        with Path(word).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        is_for_the_shell = re.search(r"[\s$~=]", word) or shutil.which(word)
        looks_like_a_script = word.lower().endswith((*SHELL_SUFFIXES, *INTERPRETERS))
        if isinstance(error, IsADirectoryError) or (looks_like_a_script and not is_for_the_shell):
            raise BadInput(f"Cannot read {word}: {error.strerror}.") from None
        return None
    return None if content.startswith(b"\x7fELF") else content


def _decode(content: bytes, name: str) -> str:
    if len(content) > MAX_BYTES:
        raise BadInput(f"{name} is over the limit of {MAX_BYTES >> 20} MB for a script.")
    try:
        text, _ = webencodings.decode(content, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}:{line}: This is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise BadInput(f"{name} has NUL bytes: it is binary, UTF-16 or UTF-32. Save it as UTF-8.")
    return re.sub(r"\r+\n", "\n", text) if "\n" in text else str(text).replace("\r", "\n")


def _of_text(name: str, text: str, arguments: list[str], file: Path | None = None) -> Script:
    header = directives.header(text)
    if len(header) > text.count("\n"):
        raise BadInput(f"{name} has no command in it.")
    opening = text.lstrip().partition("\n")[0]
    shebang = opening[2:].strip() if opening.startswith("#!") else ""
    if not shebang and (program := INTERPRETERS.get(Path(name).suffix.lower())):
        raise BadInput(f"{name} has no #! line. Submit `{program} {file}` instead.")

    if not shebang or SHELL.search(shebang):
        return Script(name, text, text, is_shell=True, arguments=arguments, file=file)
    if (directives.has_any(text) or not file) and not arguments:
        return Script(name, text, text, file=file)
    if not file:
        raise BadInput("Only a shell script from standard input can take arguments.")
    # A copy would not find the modules that lie beside the file.
    call = shlex.join([*shebang.split(maxsplit=1), str(file.absolute()), *arguments])
    lines = ["#", *header[1:]] if directives.has_any(text) else []  # With the same line numbers.
    return Script(name, "\n".join([*lines, f"exec {call}"]), text, arguments=arguments, file=file)
