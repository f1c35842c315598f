"""xla-compile: XLA compiles the program's own graph, for JAX or TensorFlow."""

from collections.abc import Iterator

from wslgpu_doctor.causes.cause import Cause
from wslgpu_doctor.model import Evidence, Remedy, Stall
from wslgpu_doctor.model.cache_rule import CacheRule
from wslgpu_doctor.model.patterns import SECONDS, LogPattern, ProcessPattern

_IN_COMPILER = "Its stack was in the XLA compiler."
XLA_ALARM_ENDS = r"the operation took (?P<duration>(?:\d{1,5}(?:\.\d{1,12})?(?:h|ms|m|s)){1,3})"
_TIMED = LogPattern(XLA_ALARM_ENDS, late=True, reason="XLA printed this time.")


def _cures(evidence: Evidence, stalls: list[Stall]) -> Iterator[Remedy]:
    if evidence.framework("jax") or not evidence.framework("tensorflow"):
        yield Remedy(text="Pass large arrays as arguments, turn Python loops into jax.lax.scan, and keep shapes fixed.")
    else:
        text = "Keep input shapes fixed, since each new one compiles again, or pass jit_compile=False to compile()."
        yield Remedy(text=text)


def _for_this_gpu(evidence: Evidence) -> str:
    tensorflow = evidence.framework("tensorflow")
    return f"{tensorflow and tensorflow.version}-on-{evidence.compute_capability or 'cpu'}"


XLA_COMPILE = Cause(
    name="xla-compile",
    doing="compiling with XLA",
    row="compile with XLA",
    process_patterns=(
        ProcessPattern(
            frame=r"/jax/_src/(compiler\.py:\w*compile|dispatch\.py:backend_compile)",
            reason=_IN_COMPILER,
            subject="JAX",
        ),
        ProcessPattern(
            frame=r"/jax/_src/(interpreters/partial_eval\.py:(trace_to_jaxpr|default_process_primitive)"
            r"|interpreters/(mlir|pxla)\.py:(lower_|compile|from_hlo)|pjit\.py:_resolve_and_lower)",
            reason="JAX was preparing a function for XLA.",
            subject="JAX",
            cacheable=False,
        ),
        ProcessPattern(
            native=r"xla::.*(Compile|HloPass)|XlaCompiler|\bllvm::",
            packages=("tensorflow", "keras"),
            reason=_IN_COMPILER,
            subject="TensorFlow",
        ),
        ProcessPattern(
            child="ptxas",
            packages=("tensorflow", "keras"),
            reason="It was running ptxas, as XLA does.",
            subject="TensorFlow",
            confidence="likely",
        ),
    ),
    log_patterns=(
        _TIMED,
        _TIMED._replace(pattern=rf"finished xla compilation of (?P<function>.{{1,200}}?) in {SECONDS} sec"),
        LogPattern(r"slow compile\?", until=XLA_ALARM_ENDS, lead=120, late=True),
        LogPattern(r"constant folding an instruction is taking > (?P<lead>\d{1,6})s", until=XLA_ALARM_ENDS, late=True),
    ),
    caches=(
        # By default JAX keeps only the functions that took a second or more.
        CacheRule(
            "jax",
            "JAX's cache",
            "jax",
            "JAX_COMPILATION_CACHE_DIR",
            subject="JAX",
            needs=(("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0"),),
            switches=(("JAX_ENABLE_COMPILATION_CACHE", "1"),),
        ),
        CacheRule(
            "tensorflow-xla",
            "TensorFlow's XLA cache",
            "tensorflow",
            "TF_XLA_FLAGS",
            subject="TensorFlow",
            flag="--tf_xla_persistent_cache_directory",
            since=(2, 9),
            # An entry's key has the kind of device, but not its model.
            risk="Its entries suit this GPU model and this TensorFlow alone, and TensorFlow does not check that.",
            own_folder=_for_this_gpu,
        ),
    ),
    code="xla-compile",
    title="XLA spent {time} compiling the program's own graph.",
    warning_seconds=10,
    warning_seconds_in_log=20,
    cures=_cures,
    generates_ptx=True,
)
