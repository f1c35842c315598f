"""GPU code that cannot run, runs wrongly, or cannot be built for want of a compiler's files."""

from collections.abc import Iterator

from wslgpu_doctor.advice.builds.advice import cure
from wslgpu_doctor.advice.remedies import next_step, on_windows, pip_install, remedy_for, shell_of
from wslgpu_doctor.cuda.library_names import is_cudnn_core
from wslgpu_doctor.cuda.variables import CUDNN_TUNING
from wslgpu_doctor.model import FRAMEWORK_TITLES, Action, Evidence, Finding, Library, Remedy, Signal, version_numbers
from wslgpu_doctor.model.signals import detail
from wslgpu_doctor.plumbing.units import megabytes
from wslgpu_doctor.rules.common import NoGpu, all_doubtful, confidence_of, quotes_of, source_framework
from wslgpu_doctor.rules.missing_code import broken_cudnn, gpu_phrase, library_names, wrong_results_risk

_EMPTY_KERNEL = "One of cuDNN 7's convolution kernels does nothing on this GPU, so tuning picks it as the fastest."


def _is_needed(library: Library) -> bool:
    cudnn = library.use == "if-used" and is_cudnn_core(library.name) and not library.stands_apart
    return library.use == "start" or cudnn


def no_kernel_image(evidence: Evidence) -> Iterator[Finding]:
    signals = evidence.signals_of("no-kernel-image")
    libraries = [library for library in evidence.libraries if library.verdict == "cannot-run" and _is_needed(library)]
    if not signals and not libraries:
        return
    if libraries:
        framework = evidence.framework(next(filter(None, (library.framework for library in libraries)), None))
        who = f"{library_names(libraries)} {'has' if len(libraries) == 1 else 'have'}"
        built_for = " ".join(libraries[0].architectures)
    else:
        framework = source_framework(evidence, signals)
        who = f"This {FRAMEWORK_TITLES[framework.name] if framework else 'program'} has"
        built_for = detail(signals, "architectures") or ""
    gpu = gpu_phrase(evidence)
    # Only its device-linked code lacks PTX. That was fatal in every build tried, so failure is likely, not certain.
    inferred = bool(libraries) and all(library.compiles for library in libraries)
    if inferred:
        why = (
            f"Its device-linked code has neither machine code nor PTX for this GPU. A start compiles the other "
            f'{megabytes(libraries[0].ptx_bytes)} of PTX, and then fails with "device kernel image is invalid".'
        )
    elif detail(signals, "code") == "218":
        why = "The driver rejects its PTX, so waiting cannot help."
    elif detail(signals, "reason") == "nvrtc":
        why = "It compiles some kernels as it runs, with a CUDA that does not know this GPU."
    else:
        why = f"It was built for {built_for}." if built_for else "A kernel that it needs has no code that fits."
    yield NoGpu(
        code="no-kernel-image",
        severity="error",
        title=f"{who} code that {gpu} cannot run." if inferred else f"{who} no code that {gpu} can run.",
        confidence="likely" if inferred and not signals else "certain" if libraries else confidence_of(signals),
        details=(why,),
        remedies=(*cure(evidence, framework), *_name_the_gpu(evidence)),
        quotes=quotes_of(signals),
    )


def _name_the_gpu(evidence: Evidence) -> tuple[Remedy, ...]:
    known = evidence.compute_capability or not evidence.from_log
    return () if known else next_step(evidence, "The log does not name the GPU. For a build that is sure to fit it:")


def other_gpu(evidence: Evidence) -> Iterator[Finding]:
    others = {gpu.capability: gpu for gpu in evidence.gpus if gpu.visible and gpu.capability}
    for capability, gpu in others.items():
        unfit = [
            library
            for library in evidence.libraries
            if library.use == "start" and library.verdict_by_capability.get(capability, "native") != "native"
        ]
        if capability == evidence.compute_capability or not unfit:
            continue
        look = Remedy(label="Next", commands=(f"wslgpu-doctor diagnose --compute-capability {capability}",))
        hide = Remedy(label="Or", text="If you do not need it, leave it out of CUDA_VISIBLE_DEVICES.")
        yield Finding(
            code="other-gpu",
            severity="warning",
            title=f"There is no machine code for the {gpu.name or 'GPU'} ({capability}) in {library_names(unfit)}.",
            details=("A program that uses it stalls or fails, and TensorFlow sets up every GPU that it can see.",),
            remedies=(look, hide) if len(others) > 1 else (look,),
        )


def wrong_result(evidence: Evidence) -> Iterator[Finding]:
    cudnn = broken_cudnn(evidence)
    without_tuning = []
    if cudnn and cudnn.framework == "tensorflow":
        text = "To keep this build, keep TensorFlow from choosing that kernel. Compare a short run with one on the CPU:"
        without_tuning = [remedy_for(evidence, Action(variables={CUDNN_TUNING: "0"}), text, "Meanwhile")]
    if signals := evidence.signals_of("wrong-result"):
        where = f" in the {signals[0].group} test" if signals[0].group else ""
        fault = "".join(quote.text.removeprefix("wrong result") for quote in signals[-1].quotes[:1])
        hardware = "undo any overclocking and test the card."
        yield Finding(
            code="wrong-result",
            severity="error",
            title=f"The GPU computed a wrong result{where}{fault}. Do not trust what this set-up trains.",
            details=(_EMPTY_KERNEL,) if cudnn else wrong_results_risk(evidence),
            remedies=(Remedy(text=f"Restart, reinstall the driver, {hardware}"),)
            # That kernel is our own, so no build of the user's is at fault.
            if signals[0].group == "driver"
            else (
                *cure(evidence, source_framework(evidence, signals)),
                *(without_tuning or [Remedy(label="Then", text=f"If a current build is wrong too, {hardware}")]),
            ),
            quotes=() if fault else quotes_of(signals),
        )
    elif cudnn:
        yield Finding(
            code="wrong-result",
            severity="error" if cudnn.use == "start" else "warning",
            title=f"cuDNN 7 computes wrong convolutions on {gpu_phrase(evidence)}, with no error.",
            confidence="likely",
            remedies=(*cure(evidence, evidence.framework(cudnn.framework)), *without_tuning),
        )


def ptxas_missing(evidence: Evidence) -> Iterator[Finding]:
    if not (signals := evidence.signals_of("ptxas-missing")):
        return
    outdated = detail(signals, "reason") == "old"
    fatal = not all_doubtful(signals)
    yield Finding(
        code="ptxas-missing",
        severity="error" if fatal else "warning",
        title=f"The ptxas that was found is too old for {gpu_phrase(evidence)} or for this build."
        if outdated
        else "ptxas, the CUDA assembler, cannot be run.",
        details=("XLA cannot compile without it.",)
        if fatal
        else ("The driver compiles those few kernels instead, and the program carries on.",),
        remedies=(_install_compiler(evidence, signals),),
        quotes=quotes_of(signals),
    )


def libdevice_missing(evidence: Evidence) -> Iterator[Finding]:
    if not (signals := evidence.signals_of("libdevice-missing")):
        return
    if shell_of(evidence) == "cmd":
        point = "set \"XLA_FLAGS=--xla_gpu_cuda_data_dir='%CUDA_PATH%'\""
    elif on_windows(evidence):
        point = "$env:XLA_FLAGS = \"--xla_gpu_cuda_data_dir='$env:CUDA_PATH'\""
    else:
        search = 'find ${CONDA_PREFIX:+"$CONDA_PREFIX"} ${VIRTUAL_ENV:+"$VIRTUAL_ENV"} /usr/local /usr/lib'
        point = (
            f"f=$({search} -path '*/nvvm/libdevice/*.bc' 2>/dev/null | head -1); "
            'export XLA_FLAGS="--xla_gpu_cuda_data_dir=${f%/nvvm/*}"'
        )
    yield Finding(
        code="libdevice-missing",
        severity="warning" if all_doubtful(signals) else "error",
        title="XLA cannot find libdevice.10.bc, the CUDA maths library that it compiles against.",
        details=("Keras optimizers use XLA from TensorFlow 2.11 on, even if you never ask for it.",)
        if evidence.framework("tensorflow")
        else (),
        remedies=(
            _install_compiler(evidence, signals),
            Remedy(label="Then", text="Point XLA at the folder that holds nvvm/libdevice:", commands=(point,)),
        ),
        quotes=quotes_of(signals),
    )


def _install_compiler(evidence: Evidence, signals: list[Signal]) -> Remedy:
    framework = source_framework(evidence, signals)
    cuda = version_numbers(framework.cuda_version or "")[:1] if framework else ()
    if on_windows(evidence):
        return Remedy(text="Install the CUDA Toolkit of the release that the framework uses, with its bin on PATH.")
    # No older compiler knows the GPUs from Blackwell on.
    if cuda == (12,) or (not cuda and version_numbers(evidence.compute_capability or "") >= (10,)):
        return Remedy(text="Install CUDA's compiler:", commands=(pip_install(evidence, "-U", "nvidia-cuda-nvcc-cu12"),))
    in_conda = evidence.from_log or (framework and framework.installer == "conda")
    if (cuda == (11,) and in_conda) or (evidence.python is None and not cuda):
        text = "Install CUDA's compiler, of the release that the framework uses. For CUDA 11.8 in conda:"
        return Remedy(text=text, commands=("conda install -c nvidia cuda-nvcc=11.8",))
    release = f"CUDA {cuda[0]}" if cuda else "the CUDA release that the framework uses"
    return Remedy(text=f"Install the toolkit of {release}, with its compiler, and put its bin folder first on PATH.")
