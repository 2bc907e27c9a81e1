"""Getting per-test results out of a project's own test command, with no change to the project."""

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from clawline_shared.contracts.evidence import Project
from clawline_shared.errors import ClawlineError
from clawline_shared.files import read_untrusted
from clawline_shared.layout import REPO
from clawline_test_runner import junit
from clawline_test_runner.junit import Cases
from clawline_test_runner.printed_results import READERS
from clawline_test_runner.sandbox import Mount

_LIMIT = 256 * 1024 * 1024
_INSIDE = "/clawline/reports"
_VARIABLES = {
    "CLAWLINE_JUNIT": f"{_INSIDE}/junit.xml",
    "PYTEST_ADDOPTS": f"--junitxml={_INSIDE}/junit.xml -p no:cacheprovider "
    "--continue-on-collection-errors --maxfail=0",
}
_FOR_NODE = {"NODE_OPTIONS": f"--require={_INSIDE}/node/preload.cjs", "CLAWLINE_NODE_REPORTS": "1"}


@dataclass(frozen=True)
class Reports:
    """Those of one test run, whose export is in `folder`."""

    folder: Path
    project: Project

    def prepare(self) -> Mount:
        (own := self.folder / "reports").mkdir()
        if self.project.toolchain == "node":
            shutil.copytree(Path(__file__).with_name("reporters"), own / "node")
        # A report that came with the commit is not this run's.
        for path in self._paths():
            if path.resolve() == path:
                path.unlink()
        return Mount(own, _INSIDE, writable=True)

    @property
    def variables(self) -> dict[str, str]:
        hooked = self.project.toolchain == "node" and not self.project.junit
        return _VARIABLES | (_FOR_NODE if hooked else {})

    @property
    def command(self) -> str:
        """A sandbox caps its output, so results that are printed are also kept whole."""
        if self.project.toolchain not in READERS:
            return self.project.test
        return (
            f"{{ ( {self.project.test}\n) 2>&1; echo $? > {_INSIDE}/exit; }} "
            f'| tee {_INSIDE}/output\nexit "$(cat {_INSIDE}/exit)"'
        )

    def read(self) -> Cases | None:
        with contextlib.suppress(ClawlineError):
            names = [str(path.relative_to(self.folder)) for path in self._paths()]
            if not names and (reader := READERS.get(self.project.toolchain)):
                output = read_untrusted(self.folder, "reports/output", _LIMIT)
                return reader(output.decode(errors="replace"))
            return junit.read_cases([read_untrusted(self.folder, name, _LIMIT) for name in names])
        return None

    def _paths(self) -> list[Path]:
        project, given = self.project, self.folder / "reports"
        own = (self.folder / REPO / project.directory).glob(project.junit) if project.junit else []
        files = sorted(path for path in own if not path.is_dir())
        return files or sorted(given.glob("*.xml")) or sorted(given.glob("node/*.xml"))
