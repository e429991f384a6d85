"""Runs a GoogleTest suite as checks of a stage."""

import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from stage import CheckError, DeadlineError, Stage

SUITE_SECONDS = 150
RERUN_SECONDS = 60


@dataclass(frozen=True)
class Suite:
    name: str
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_ctest(cls, test: dict[str, Any], build: Path) -> Self:
        """A suite that failed to build has no command, and then fails as a missing program."""
        properties = {each["name"]: each["value"] for each in test.get("properties", [])}
        variables = dict(each.split("=", 1) for each in properties.get("ENVIRONMENT", []))
        program, *arguments = test.get("command", [test["name"]])
        return cls(test["name"], [str(build / program), *arguments], variables)

    def check(self, stage: Stage, seconds: float = SUITE_SECONDS) -> None:
        """After a fault, a GPU fails every later call of its process. So what fails is run again alone."""
        failures: list[CheckError] = []

        def run_whole() -> str:
            try:
                output = stage.run(*self.command, seconds=seconds, **self.variables)
            except CheckError as error:
                failures.append(error)
                raise
            counts = re.findall(r"^\[  (PASSED|SKIPPED) +\] (\d+) test", output, re.MULTILINE)
            return ", ".join(f"{count} {verdict.lower()}" for verdict, count in counts)

        stage.check(self.name, run_whole)
        if failures:
            stage.check(f"{self.name}, one by one", self.rerun, stage, failures[0].output)

    def tests(self, stage: Stage) -> list[str]:
        names, group = [], ""
        for line in stage.run(*self.command, "--gtest_list_tests", seconds=20, **self.variables).splitlines():
            if found := re.match(r"(\S+\.)(\s|$)", line):
                group = found[1]
            elif found := re.match(r"  (\S+)", line):
                names.append(group + found[1])
        return names

    def rerun(self, stage: Stage, output: str) -> str:
        """Takes the tests that failed, and those that a crash or a hang kept from running."""
        settled = set(re.findall(r"\[ +(?:OK|SKIPPED) \] ([^\s,]+)", output))
        pending = [name for name in self.tests(stage) if name not in settled]
        failed, passed = [], 0
        end = time.monotonic() + RERUN_SECONDS
        while pending and time.monotonic() < end:
            try:
                stage.run(
                    *self.command, f"--gtest_filter={pending[0]}", seconds=RERUN_SECONDS / 2, **self.variables
                )
                passed += 1
            except CheckError:
                failed.append(pending[0])
            except DeadlineError:
                break
            del pending[0]
        summary = f"{passed} pass alone" + (f", no time for {len(pending)}" if pending else "")
        if failed:
            raise CheckError(f"{summary}, {len(failed)} fail: {' '.join(failed)}")
        if pending:
            raise DeadlineError(summary)
        return summary
