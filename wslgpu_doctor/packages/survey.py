"""Gathers the GPU code that a framework, a package, a program or a library would bring into a process."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from wslgpu_doctor.binaries.binary import FATBIN_SECTION, Binary, BinaryError
from wslgpu_doctor.binaries.elf import is_elf
from wslgpu_doctor.binaries.formats import read_binary
from wslgpu_doctor.binaries.gpu_code import read_gpu_code
from wslgpu_doctor.cuda.library_names import file_name, is_cuda_library, library_stem, usual_use
from wslgpu_doctor.cuda.variables import BNB_CUDA
from wslgpu_doctor.model import Dependency, Framework, FrameworkName, Interpreter, Package, Use, version_numbers
from wslgpu_doctor.packages.frameworks import cudnn_header_version, find_frameworks, framework_in, layout
from wslgpu_doctor.packages.inventory import Entry, Inventory, Owner, use_in
from wslgpu_doctor.packages.variants import alternatives, for_cuda, lacking_variant
from wslgpu_doctor.plumbing.files import matching, read_text
from wslgpu_doctor.plumbing.progress import Progress, no_progress
from wslgpu_doctor.system.dll_loader import DllLoader, ExactDllLoader
from wslgpu_doctor.system.loader import Found, Loader
from wslgpu_doctor.system.native import LOADS_DLLS

# The C runtime holds no GPU code, and the driver is examined apart.
_NOT_FOLLOWED = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|util|stdc\+\+|gcc_s|cuda|nvidia-[\w-]+)\.so")
_EXTENSION_MODULE = re.compile(r"\.(cpython-|abi3\.|pyd$)")


class _Process(NamedTuple):
    """What is common to all the loads of one imagined process."""

    # By name: a name that is loaded already is not searched for again.
    loaded: dict[str, Path | None]
    # Where what it asks for is written down.
    dependencies: dict[tuple[str, str | None], Dependency]
    framework: FrameworkName | None = None
    owner: Owner | None = None
    before: Sequence[Found] = ()
    after: Sequence[Found] = ()
    # What its .pyd files are linked with is found only where Python itself looks.
    python_search: bool = False


class Survey(Inventory):
    def __init__(
        self, environ: Mapping[str, str], python: Interpreter | None, progress: Progress = no_progress
    ) -> None:
        super().__init__(progress)
        self._environ, self._python = environ, python
        self._windows = python is not None and python.windows
        prefix = Path(python.prefix) if python else None
        self._elf_loader = Loader(environ)
        # By whether the program adds folders of its own to the search.
        self._dll_loaders = {
            adds: ExactDllLoader(environ, prefix, adds_folders=adds) if LOADS_DLLS else DllLoader(environ, prefix)
            for adds in (True, False)
        }
        self.frameworks: tuple[Framework, ...] = ()
        self._import_paths = python.import_paths if python else ()
        self._program = [read_binary(Path(python.path))] if python and is_elf(Path(python.path)) else []
        pip = ("nvidia/*/bin", "nvidia/*/bin/x86_64") if self._windows else ("nvidia/*/lib",)
        self._pip_folders = [lib for folder in self._import_paths for lib in matching(Path(folder), *pip)]
        self._dependencies: dict[tuple[str, str | None], Dependency] = {}
        # For each library that was reached, the CUDA libraries to load before it.
        self._needs: dict[Path, list[Path]] = {}
        # What the frameworks load, which is there for a package that is imported after them.
        self._loaded: dict[str, Path | None] = {}

    @property
    def dependencies(self) -> tuple[Dependency, ...]:
        return tuple(self._dependencies.values())

    def load_order(self, path: Path) -> list[Path]:
        """A library after the CUDA libraries that it needs, since the loader alone may not find those."""
        return [*self._needs.get(path, ()), path]

    def add_environment(self, wanted: Collection[FrameworkName] | None = None, *, or_cublas: bool = True) -> None:
        """The wanted frameworks, or all that are installed, and the other packages unless `wanted` is empty.

        With `or_cublas`, an environment with no other GPU code is judged by its cuBLAS.
        """
        self.frameworks = tuple(
            framework for framework in find_frameworks(self._import_paths) if wanted is None or framework.name in wanted
        )
        for framework in self.frameworks:
            self._add_framework(framework)
        if self._python and (wanted is None or wanted):
            self._add_packages(self._python, wanted)
        in_use = self.frameworks or any(entry.owner and entry.use == "if-used" for entry in self.entries.values())
        if or_cublas and self._python and not (in_use or self._windows):
            self._add_cublas()

    def _add_framework(self, framework: Framework) -> None:
        if framework.has_cuda is False:
            return
        if framework.name == "torch":
            override = re.fullmatch("([0-9]+)([0-9])", self._environ.get(BNB_CUDA, ""))
            self.cuda = ".".join(override.groups()) if override else framework.cuda_version
        plan = layout(framework, self._import_paths, windows=self._windows)
        pip = [Found(folder, "the framework's own search of pip's nvidia packages") for folder in self._pip_folders]
        process = _Process(
            {path.name: path for path in plan.own},
            self._dependencies,
            framework.name,
            before=pip if plan.pip_first else (),
            after=pip if plan.pip_fallback else (),
        )
        own = [binary for path in plan.own if (binary := self._read(path))]
        for name, required in plan.opens.items() if own else ():
            self._resolve(name, [*own, *self._program], process, required)
        for index, binary in enumerate(own):
            self._take(binary, "start", process, with_generated=True)
            self._follow([*own[index:], *self._program], process, required=True)
        for path in plan.own_later:
            if later := self._read(path):
                self._take(later, "if-used", process)
                self._follow([later, *self._program], process, required=False)
        self._loaded |= {name: path for name, path in process.loaded.items() if path}

    def _add_packages(self, python: Interpreter, wanted: Collection[FrameworkName] | None) -> None:
        from wslgpu_doctor.packages.distributions import installed

        self.progress("reading the installed packages")
        distributions = installed(self._import_paths, Path(python.prefix), windows=self._windows)
        users = []
        for package, binaries in distributions:
            framework, owner = framework_in(package.name), Owner(package)
            if framework and wanted is not None and framework not in wanted:
                continue
            # Of a framework, and of a mere bundle of NVIDIA's libraries, only what something asks for is ever loaded.
            entries = [entry for path in binaries if (entry := self.add_file(path, "optional", owner, idle=True))]
            has_own_code = any(not is_cuda_library(entry.code.name) for entry in entries)
            if entries and not framework and (has_own_code or any(_EXTENSION_MODULE.search(p.name) for p in binaries)):
                for entry in (entry for entry in entries if entry.idle):
                    entry.use, entry.idle = use_in(package, entry.binary.path), False
                users.append((owner, binaries, entries))
        # Packages load other packages' libraries by path, in ways that their files do not show.
        folders = {path.parent: None for each in distributions for path in each.binaries if is_cuda_library(path.name)}
        around = [Found(folder, "another package, if the program loads it from there") for folder in folders]
        for owner, binaries, entries in users:
            loaded = {path.name: path for path in binaries} | self._loaded
            python_search = self._windows and version_numbers(python.version) >= (3, 8) and not _adds_folders(binaries)
            process = _Process(loaded, {}, owner=owner, after=around, python_search=python_search)
            self._follow_package(process, owner, entries)

    def _follow_package(self, process: _Process, owner: Owner, entries: Sequence[Entry]) -> None:
        used = {str(entry.binary.path): entry.binary for entry in entries if entry.use != "optional"}
        chosen = [used[path] for paths in alternatives(list(used)) if (path := for_cuda(paths, self.cuda))]
        forced = bool(self._environ.get(BNB_CUDA))
        if lacking := lacking_variant(owner.package, [each.path for each in chosen], self.cuda, forced=forced):
            owner.package = replace(owner.package, dependencies=(lacking,))
            return
        for binary in chosen:
            self._follow([binary, *self._program], process, required=True)
        if chosen and (cuda := _opens_cublas_of(owner.package)):
            homes = filter(None, map(self._environ.get, ("CUDA_PATH", "CUDA_HOME")))
            after = [*process.after, *(Found(Path(home, "lib64"), "CUDA_PATH or CUDA_HOME") for home in homes)]
            name = file_name("cublas", cuda, windows=self._windows)
            self._resolve(name, [chosen[0], *self._program], process._replace(after=after), required=True)
        owner.package = replace(owner.package, dependencies=tuple(process.dependencies.values()))

    def add_named(self, paths: Sequence[Path], *, to_load: bool) -> None:
        """What the user named, so a fault in a file is a refusal. A program's libraries are always followed."""
        for path in (path.absolute() for path in paths):
            if to_load and path.suffix == ".whl":
                raise BinaryError(path, "is a wheel, which cannot be loaded; install it, or use `inspect`")
            if to_load or not (os.path.isdir(path) or path.suffix == ".whl"):
                self._add_file(path, to_load)
            elif os.path.isdir(path):
                from wslgpu_doctor.packages.loose_files import add_folder

                add_folder(self, path)
            else:
                self.add_wheel(path)

    def _add_file(self, path: Path, to_load: bool) -> None:
        binary = read_binary(path)
        if to_load and binary.windows != LOADS_DLLS:
            system = "Windows" if binary.windows else "Linux"
            raise BinaryError(path, f"is a {system} file, which cannot be loaded here; use `inspect`")
        self.entries[os.path.realpath(path)] = Entry(binary, read_gpu_code(binary, with_generated=True), "start")
        if binary.is_program:
            self._follow([binary], _Process({}, self._dependencies), required=True)
        elif to_load:
            beside = [Found(path.parent, f"beside {path.name}")]
            self._follow([binary, *self._program], _Process({}, self._dependencies, after=beside), required=True)

    def _add_cublas(self) -> None:
        """The environment's own cuBLAS before the system's, the newest first."""
        own = [Path(self._python.prefix, "lib")] if self._python and self._python.kind == "conda" else []
        for folders in (own, self._pip_folders, self._loader(()).folders(self._program)):
            found = [
                path for folder in folders for path in matching(folder, "libcublas.so.*") if path.name.count(".") <= 3
            ]
            if found:
                newest = max(
                    found, key=lambda path: (version_numbers(path.name.partition(".so.")[2])[:1], -len(path.name))
                )
                process = _Process({}, self._dependencies, after=[Found(newest.parent, "pip's nvidia packages")])
                self._resolve(newest.name, self._program, process, required=False)
                return

    def _follow(self, chain: Sequence[Binary], process: _Process, required: bool) -> None:
        names = [name for name in chain[0].needed if not _NOT_FOLLOWED.match(name)]
        found = [(name, self._resolve(name, chain, process, required)) for name in names]
        needs = [each for name, path in found if path and is_cuda_library(name) for each in self.load_order(path)]
        self._needs[chain[0].path] = list(dict.fromkeys(needs))
        # From version 8 on, cuDNN is a dispatcher that opens its parts by name.
        if cudnn := re.fullmatch(r"((?:lib)?cudnn)(\.so\..+|64_.+)", chain[0].soname or chain[0].path.name):
            for part in matching(chain[0].path.parent, f"{cudnn[1]}_*{cudnn[2]}"):
                self._resolve(part.name, chain, process, required=False)

    def _loader(self, chain: Sequence[Binary], framework: FrameworkName | None = None) -> Loader | DllLoader:
        return self._dll_loaders[framework != "tensorflow"] if chain and chain[0].windows else self._elf_loader

    def _resolve(self, name: str, chain: Sequence[Binary], process: _Process, required: bool) -> Path | None:
        if name in process.loaded:
            return process.loaded[name]
        loader = self._loader(chain, process.framework)
        by_python = process.python_search and chain[-1].path.suffix == ".pyd" and name in chain[0].needed
        search = self._dll_loaders[True].for_extension if by_python else loader.candidates
        candidates = [*_present(process.before, name), *search(name, chain), *_present(process.after, name)]
        path = process.loaded[name] = candidates[0].path if candidates else None
        # A package does without the libraries that few programs call.
        required = required and not (process.owner and usual_use(name) == "optional")
        if is_cuda_library(name):
            self._record(name, chain, candidates, process, required)
        if path and (binary := self._read(path)):
            use = usual_use(name, "if-used" if process.framework else "start")
            self._take(binary, use_in(process.owner.package, path) if process.owner else use, process)
            self._follow([binary, *chain], process, required)
        return path

    def _record(
        self, name: str, chain: Sequence[Binary], found: list[Found], process: _Process, required: bool
    ) -> None:
        path = found[0].path if found else None
        others = {os.path.realpath(each.path): str(each.path) for each in reversed(found)}
        others.pop(os.path.realpath(path or ""), None)
        dependency = Dependency(
            name=name,
            needed_by=chain[0].path.name if chain else "python",
            path=str(path) if path else None,
            found_by=found[0].by if found else "",
            variable=found[0].variable if found else None,
            required=required,
            shadows=tuple(sorted(others.values())),
            elsewhere=() if path else self._elsewhere(name, chain),
            version=_file_version(path) if path else None,
        )
        known = process.dependencies.setdefault((name, dependency.path), dependency)
        if required and not known.required:
            process.dependencies[name, dependency.path] = dependency

    def _elsewhere(self, name: str, chain: Sequence[Binary]) -> tuple[str, ...]:
        folders = [
            *self._pip_folders,
            *self._loader(chain).folders(chain),
            *matching(Path("/usr/local"), "cuda*/lib64"),
        ]
        folders += [Path(self._python.prefix, "lib")] if self._python else [each.path.parent for each in chain]
        pattern = file_name(library_stem(name), "*", windows=bool(chain) and chain[0].windows)
        copies = sorted(
            (path for folder in dict.fromkeys(folders) for path in matching(folder, pattern)),
            key=lambda path: (path.name != name, len(path.name)),
        )
        distinct: dict[str, str] = {}
        for path in filter(os.path.isfile, copies):
            distinct.setdefault(os.path.realpath(path), str(path))
        return tuple(distinct.values())

    def _read(self, path: Path) -> Binary | None:
        if entry := self.entries.get(os.path.realpath(path)):
            return entry.binary._replace(path=path)
        with self.noting_faults():
            return read_binary(path)
        return None

    def _take(self, binary: Binary, use: Use, process: _Process, *, with_generated: bool = False) -> None:
        key = os.path.realpath(binary.path)
        if entry := self.entries.get(key):
            if entry.idle:
                # From now on it goes by the link through which the loader found it.
                entry.code, entry.use, entry.idle = entry.code._replace(path=binary.path), use, False
        elif FATBIN_SECTION in binary.sections or with_generated:
            self.progress(f"reading {binary.path.name}")
            with self.noting_faults():
                code = read_gpu_code(binary, with_generated=with_generated)
                self.entries[key] = Entry(binary, code, use, process.framework, process.owner)


def _opens_cublas_of(package: Package) -> str | None:
    """The major version of CUDA, for the packages whose kernels do not link to the cuBLAS that they need."""
    if package.name == "ctranslate2":
        return "12" if version_numbers(package.version or "")[:1] == (4,) else None
    match = re.fullmatch(r"cupy-cuda(1[1-9])x", package.name)
    return match[1] if match else None


def _adds_folders(binaries: Sequence[Path]) -> bool:
    """Whether a package widens the search for DLLs, as CuPy does to the toolkit. To where, its files do not show."""
    folders = {folder for path in binaries for folder in path.parents}
    sources = (path for each in folders if os.path.isfile(each / "__init__.py") for path in matching(each, "*.py"))
    return any("add_dll_directory" in read_text(path) for path in sources)


def _present(folders: Sequence[Found], name: str) -> list[Found]:
    return [Found(folder.path / name, folder.by) for folder in folders if os.path.isfile(folder.path / name)]


def _file_version(path: Path) -> str | None:
    """From the name that the links lead to, such as libcudnn.so.7.6.5. A bare major version says nothing new."""
    version = path.resolve().name.partition(".so.")[2]
    if "." in version:
        return version
    # pip's packages have no such links, and keep the header beside the library.
    is_pip_cudnn = path.name.startswith("libcudnn.") and path.parent.parent.parent.name == "nvidia"
    return cudnn_header_version(path.parent.with_name("include")) if is_pip_cudnn else None
