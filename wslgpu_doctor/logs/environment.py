"""The frameworks, the driver and the platform, as far as a log tells."""

from collections.abc import Mapping
from typing import Literal, cast

from msgspec.structs import replace

from wslgpu_doctor.cuda.releases import cuda_of_ptx
from wslgpu_doctor.logs.hardware import dotted
from wslgpu_doctor.logs.patterns import Match
from wslgpu_doctor.model import Container, Driver, Framework, FrameworkName, Host

_PLATFORMS: tuple[Literal["wsl2", "windows", "linux"], ...] = ("wsl2", "windows", "linux")


def _ceiling(fields: dict[str, str]) -> str | None:
    if ptx := fields.get("ptx"):
        return cuda_of_ptx(ptx)
    return dotted(fields.get("ceiling", "")) or None


class SetUp:
    """What holds for the whole log."""

    def __init__(self) -> None:
        self.driver: Driver | None = None
        self.variables: dict[str, str] = {}
        self._frameworks: dict[str, Framework] = {}
        self._platforms: set[str] = set()
        self._in_container = False
        self._source_trees: set[str] = set()

    def add(self, match: Match) -> None:
        fields = match.fields
        if "platform" in fields:
            self._platforms.add(fields["platform"])
        if match.meaning == "container":
            self._in_container = True
        elif match.meaning == "variable":
            self.variables[fields["name"]] = fields.get("value", "")
        elif match.meaning == "driver":
            known = self.driver or Driver()
            ceiling = known.cuda_ceiling or _ceiling(fields)
            self.driver = Driver(version=known.version or fields.get("version"), cuda_ceiling=ceiling)
        elif match.meaning == "source-tree":
            self._source_trees.add(fields["name"])
        elif match.meaning == "framework":
            self._saw_framework(fields["name"], fields)

    def saw_message_of(self, name: str) -> None:
        """The framework that a fault's line seems to come from."""
        self._saw_framework("tensorflow" if name == "jax" and self._is_serving else name, {})

    @property
    def _is_serving(self) -> bool:
        """TensorFlow Serving and older JAX share one source path, and only Serving has TensorFlow's runtime in it."""
        return "runtime" in self._source_trees

    def _saw_framework(self, name: str, fields: dict[str, str]) -> None:
        known = self._frameworks.get(name, Framework(name=cast(FrameworkName, name)))
        wheel = fields.get("wheel")
        cuda = f"{wheel[:-1]}.{wheel[-1]}" if wheel else fields.get("cuda")
        self._frameworks[name] = replace(
            known, version=known.version or fields.get("version"), cuda_version=known.cuda_version or cuda
        )

    def frameworks(self, cuda_by_framework: Mapping[str, str], *, tensorflow_first: bool) -> tuple[Framework, ...]:
        """The one to blame comes first. Beside another, TensorFlow is usually there only to write summaries."""
        order = ("tensorflow", "jax", "torch") if tensorflow_first else ("torch", "jax", "tensorflow")
        if self._source_trees:
            self.saw_message_of("jax")
        seen = {name: self._frameworks[name] for name in order if name in self._frameworks}
        # Only JAX and TensorFlow name their CUDA. Where both are loaded, a line without a source path is JAX's.
        unsigned = next((name for name in ("jax", "tensorflow") if name in seen), "")
        for author, cuda in sorted(cuda_by_framework.items(), key=lambda pair: len(pair[1])):
            if (owner := author if author in seen else unsigned) and owner != "torch":
                seen[owner] = replace(seen[owner], cuda_version=cuda)
        return tuple(seen.values())

    def host(self) -> Host | None:
        platform = next((each for each in _PLATFORMS if each in self._platforms), None)
        if self._in_container:
            return Host(platform="wsl2" if platform in ("wsl2", "windows") else "linux", container=Container())
        return Host(platform=platform) if platform else None
