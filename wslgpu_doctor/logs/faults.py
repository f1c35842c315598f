"""The patterns of every fault and every false alarm, across frameworks and their versions.

The meanings are kinds of Signal, apart from load-failed and init-failed, whose kinds depend on the file and on the
error code. `weak` marks a message that has other causes too, or that the program survives.
"""

from collections.abc import Iterator

from wslgpu_doctor.cuda.error_codes import ERROR_CODES, OUT_OF_MEMORY
from wslgpu_doctor.logs.patterns import Pattern as W

_FILE = r"[\w.+-]{1,80}"
# The folder that follows site-packages, or else the file's own name.
_PACKAGE = r"(?:/(?:site|dist)-packages/|/(?=[^/\s]{1,99}:))(?P<subject>\w{1,60})[^\s:]{0,200}"
_CODE = r"(?P<code>[1-9]\d{0,2})(?!\d)"
_NUMBER = r"\d{1,9}(?:\.\d{1,9}){0,3}"
_INIT = r"(?:cuinit|cu(?:dagetdevice|deviceget)count)[\s\S]{0,60}?"
# A caller that cannot name an error calls it unknown, and adds the number.
_NO_NUMBER = r"(?! \(-?\d)"


def _error_codes() -> Iterator[W]:
    for code, error in ERROR_CODES.items():
        fields = {"code": str(code), "subject": error.subject}
        for words in ("error_?" + error.name.replace("_", "_?"), error.text):
            if error.ambiguous:
                yield W("init-failed", _INIT + words + _NO_NUMBER, **fields)
            else:
                yield W(error.kind, words, **fields)
        if error.ambiguous and code != OUT_OF_MEMORY:
            yield W(error.kind, rf"cuda (?:error|failure)(?: {code})?:? {error.text}{_NO_NUMBER}", weak="yes", **fields)


_DRIVER = (
    W("init-failed", rf"cuinit: unknown error \({_CODE}"),
    W("init-failed", rf"cuinit\(0\) failed: unknown cuda error {_CODE}"),
    W("init-failed", f"cudagetdevicecount returned {_CODE}"),
    W("init-failed", rf"unexpected error from cudagetdevicecount\(\)…error {_CODE}:"),
    W("init-failed", f"already set an error. error {_CODE}:"),
    W("init-failed", rf'code={_CODE}\(\w{{1,40}}\) "cudagetdevicecount'),
    # Ollama tries one library after another.
    W("init-failed", f"(?:cudart|driver library) init failure: {_CODE}", weak="yes"),
    W("no-driver", r"cuinit: unknown error \(-1\)"),
    W("no-driver", "found no nvidia driver on your system"),
    W("no-driver", "nvidia-smi has failed because it couldn.t communicate"),
    W("no-driver", "nvidia-smi couldn.t find libnvidia-ml"),
    # Older containers print this under WSL, and then use the GPU.
    W("no-driver", "the nvidia driver was not detected", weak="yes"),
    W("no-driver", "nvidia-container-cli: initialization error: driver (?:rpc )?error", weak="yes"),
    W("no-driver", "(?:nvml error|nvml|nvmlerror_drivernotloaded): driver not loaded"),
    W("no-driver", "nvml shared library not found", weak="yes"),
    W("no-driver", "could not load nvml library"),
    W("no-driver", "cuda driver library cannot be found"),
    W("no-driver", "was unable to find libcuda.so dso loaded", weak="yes"),
    W("no-driver", "nvidia-smi'?:? (?:command )?not found", weak="yes"),
    W("stub-driver", r"libnvidia-ml\.so in gdk package is a stub library"),
    W("no-device", "no cuda gpus are available"),
    W("no-device", "no devices were found"),
    W("no-device", "no nvidia gpu device is present"),
    W("no-device", "no visible gpu devices"),
    W("no-device", "environment detected but no adapters were found", reason="no-adapters"),
    W("no-device", "gpu access blocked by the operating system", reason="blocked"),
    W("no-device", "error_?devices_?unavailable", code="46"),
    W("no-device", "error 500: named symbol not found", code="500"),
    W("no-device", "only 0 devices available"),
    W("no-device", "no cuda devices found"),
    W("no-device", "failed to initialize cuda: (?:initialization|unknown) error", weak="yes"),
    W("no-device", _INIT + "unknown_cuda_error", code="999"),
    W("no-device", r"(?:compute_capability|set_device)\(\)…cuda error: unknown error", code="999"),
    W("no-device", "cuda unknown error - this may be due to an incorrectly set up", code="999"),
    W("no-device", "failed to initialize nvml: unknown error", code="999"),
    W("no-device", "unable to determine the device handle for gpu", code="999"),
    W("no-device", "cuda driver initialization failed, you might not have a cuda gpu", weak="yes"),
    W("no-device", "failed call to cuinit", weak="yes"),
    # TensorFlow adds this to every failure under WSL, which has no /proc/driver/nvidia.
    W("no-device", "kernel driver does not appear to be running on this host", weak="yes"),
    W("driver-mismatch", "driver/library version mismatch"),
    W("driver-mismatch", f"kernel version (?P<kernel>{_NUMBER}) does not match dso version (?P<library>{_NUMBER})"),
    W(
        "driver-mismatch",
        f"api mismatch: the client has the version (?P<library>{_NUMBER})…version (?P<kernel>{_NUMBER})",
    ),
    W("driver-too-old", "nvidia driver on your system is too old"),
    W(
        "driver-too-old",
        rf"application ptx input…unsupported \.version (?P<ptx>{_NUMBER}); "
        rf"current version is .(?P<driver_ptx>{_NUMBER})",
    ),
    W("driver-too-old", "unsatisfied condition: (?:cuda|driver)>="),
    W(
        "driver-too-old",
        "this container was built for nvidia driver release…compatibility mode is unavailable",
        weak="yes",
        reason="banner",
    ),
    W("driver-too-old", "which is older than the ptx(?:as| compiler)", reason="serial-compile", weak="yes"),
    W("driver-too-old", "possibly insufficient driver version", reason="cudnn-hint", weak="yes"),
    W("container-runtime", "could not select device driver"),
    W("container-runtime", "unknown (?:or invalid runtime name:|runtime specified) nvidia"),
    W("container-runtime", "unresolvable cdi devices"),
    W("container-runtime", "failed to discover gpu vendor from cdi"),
    W("container-runtime", "nvidia-container-cli: initialization error", weak="yes"),
    W("container-driver", f"nvidia-container-cli: mount error…(?P<subject>lib(?:nvidia|cuda){_FILE}): file exists"),
)

_LIBRARIES = (
    W("load-failed", f"(?:importerror|oserror): (?P<subject>{_FILE}): cannot open shared object", fatal="yes"),
    W("load-failed", f"error while loading shared libraries: (?P<subject>{_FILE})", fatal="yes"),
    W("load-failed", rf"(?<![\w.+-])(?<!code\x20is\x20)(?P<subject>lib{_FILE}): cannot open shared object file"),
    W(
        "load-failed",
        rf"could not (?:load|dlopen|locate) (?:dynamic )?(?:library )?'?(?P<named>{_FILE}\w)'?[.;]?"
        rf"(?: (?:dl)?error: (?P<subject>{_FILE}): cannot open)?",
    ),
    W("load-failed", rf"couldn.t open cuda library (?P<subject>{_FILE}\w)"),
    W("load-failed", rf"importerror: could not find '(?P<subject>{_FILE})'", fatal="yes"),
    W("load-failed", rf"cannot proceed because (?P<subject>{_FILE}) was not found", fatal="yes"),
    W("load-failed", rf"error loading \"[^\"]{{0,300}}?(?P<subject>{_FILE})\" or one of its dependencies", fatal="yes"),
    W("load-failed", f"library (?P<subject>{_FILE}) is not found or cannot be loaded", fatal="yes"),
    W("load-failed", rf"unable to load any of \{{(?P<subject>{_FILE})", fatal="yes"),
    W("load-failed", r"(?P<subject>lib[a-z]{1,20}\.so)\S{0,12} not found in the system path", fatal="yes"),
    W("missing-library", r"unable to load (?P<subject>cu\w{1,12})\. is it installed", framework="jax"),
    W("load-failed", rf"which depends on \"(?P<subject>{_FILE})\" which is missing", fatal="yes"),
    W("load-failed", rf"party dynamic library \((?!libcuda\.so\))(?P<subject>{_FILE})\) that paddle", fatal="yes"),
    W("load-failed", r"party dynamic library \((?P<subject>libcuda\.so)\) that paddle", reason="survivable"),
    W("missing-library", "dnn library is not found", subject="cuDNN"),
    W("extension-abi", rf"error: \S{{0,300}}?{_PACKAGE}: undefined symbol: _zn?k?(?:3c10|2at|5torch|10tensorflow)"),
    W("extension-abi", r"operator (?P<subject>torchvision)::nms does not exist"),
    W("linux-driver", r"from (?P<subject>/(?:usr/)?lib/x86_64-linux-gnu/libnvidia-ptxjitcompiler\.so[\d.]{0,20})"),
    W("missing-library", "cannot dlopen some gpu libraries"),
    W("missing-library", "could not find cuda drivers on your machine", reason="runtime", weak="yes"),
    W("missing-library", "ignore above cudart dlerror", reason="on-import", weak="yes"),
    W("missing-library", "error loading cuda libraries. gpu will not be used", weak="yes"),
    W("missing-library", r"libcuda\.so cannot found", subject="libcuda.so"),
    W("missing-library", r"ld: cannot find -lcuda\b", subject="libcuda.so", reason="linker"),
    W("library-outdated", r"undefined symbol: __nvjitlink\w{1,40}, version (?P<subject>libnvjitlink\.so\.\d\d)"),
    W("missing-library", "loadlibrary failed with error 126…providers_cuda"),
    W("missing-library", "cudnn_status_sublibrary_loading_failed", subject="a part of cuDNN"),
    W(
        "cudnn-mismatch",
        f"loaded runtime cudnn library: (?P<loaded>{_NUMBER})…compiled with:? (?P<needed>{_NUMBER})",
    ),
    W("cudnn-mismatch", rf"found cudnn version (?P<loaded>{_NUMBER}), but jax…version (?P<needed>{_NUMBER})"),
    W(
        "cudnn-mismatch",
        f"outdated cudnn installation found…supported: (?P<needed>{_NUMBER})…installed version: (?P<loaded>{_NUMBER})",
    ),
    W(
        "cudnn-mismatch",
        r"cudnn version (?:incompatibility|mismatch): pytorch was compiled against \(?(?P<needed>\d[\d,\s]{0,12}\d)"
        r"…(?:version|against) \(?(?P<loaded>\d[\d,\s]{0,12}\d)",
    ),
    W("cudnn-mismatch", "cudnn_status_(?:sublibrary_)?version_mismatch"),
    W("cudnn-mismatch", r"undefined symbol: \S{1,300},? version libcudnn"),
    W("cudnn-mismatch", r"libcudnn\w{0,30}\.so\.\d: undefined symbol"),
    W(
        "library-outdated",
        r"found (?P<subject>cu(?!dnn)\w{1,12}) version \d{1,20}, but jax was built against",
        framework="jax",
    ),
    W("library-outdated", r"outdated (?P<subject>cu(?!dnn)\w{1,12}) installation found", framework="jax"),
    W("library-outdated", rf"not defined in file (?P<subject>lib(?:cu(?!dnn)|nv){_FILE}) with link time reference"),
    W("cpu-only-build", "torch not compiled with cuda enabled", framework="torch"),
    W("cpu-only-build", "pytorch is not linked with support for cuda", framework="torch"),
    W("cpu-only-build", r"torch(?:-|==|:? |(?:\.__| )version_{0,2}:? )\d{1,2}\.\d{1,2}\.\d\+cpu", framework="torch"),
    W("cpu-only-build", "gpu support is not available on native windows", framework="tensorflow"),
    W("cpu-only-build", r"built.with.(?:cuda|gpu support)(?:\(\))?\?? [:=]? false"),
    W("cpu-only-build", "cuda-enabled jaxlib is not installed", framework="jax", weak="yes"),
    W("cpu-only-build", "darknet is compiled to (?:only )?use the cpu"),
    W("cpu-only-build", "gpu isn't used"),
    W("cpu-only-build", "cannot use gpu in cpu-only caffe"),
    W("gpu-not-used", "no gpu/tpu found, falling back to cpu", framework="jax", weak="yes"),
    W("gpu-not-used", "cuda backend failed to initialize", framework="jax"),
    W("gpu-not-used", "failed to create cudaexecutionprovider"),
    W("gpu-not-used", "skipping registering gpu devices", framework="tensorflow"),
    W("gpu-not-used", r"num gpus available:? 0\b", weak="yes"),
    W("gpu-not-used", "gpu available: false", weak="yes"),
    W("gpu-not-used", r"torch\.cuda\.is_available\(\)(?::| is) false", framework="torch"),
    W("gpu-not-used", r"gpu available: true(?: \(cuda\))?, used: false", reason="not-asked", weak="yes"),
    W("gpu-not-used", "no usable gpu found, --gpu-layers"),
    W("gpu-not-used", "no compatible gpus were discovered", weak="yes"),
    W("gpu-not-used", "msg=.inference compute. id=cpu library=cpu", weak="yes"),
    W("gpu-not-used", "set vram state to: disabled", weak="yes"),
    W("gpu-not-used", "torch is not able to use gpu", framework="torch"),
    W("gpu-not-used", "no supported gpu backend found", framework="torch"),
    W("gpu-not-used", r"but your machine only has: \[\]", framework="torch"),
)

_KERNELS = (
    W("no-kernel-image", "cudaerrornokernelimagefordevice", code="209"),
    W("no-kernel-image", r"ptx \.?version \S{1,6} does not support \.?target", code="218"),
    W("no-kernel-image", "invalid device function", weak="yes"),
    W("no-kernel-image", "'cu(?:launchkernel|modulegetfunction)…failed with 'cuda_error_invalid_handle", weak="yes"),
    W("no-kernel-image", "nvrtc: error: invalid value for --gpu-architecture", reason="nvrtc"),
    W("no-kernel-image", "_status_arch_mismatch", weak="yes"),
    W(
        "no-kernel-image",
        "is not compatible with the current pytorch installation"
        r"(?:…supports cuda capabilities (?P<architectures>sm_\w{2,4}(?: (?:sm|compute)_\w{2,4}){0,20}))?",
    ),
    W("no-kernel-image", "pytorch no longer supports this gpu"),
    W("no-kernel-image", "cuda capability supported by this library is"),
    # PyTorch warns of 12.1 too, and then runs its code for 12.0 there.
    W("no-kernel-image", r"capability (?!12\.1)\d…cuda capability supported by this version of pytorch is"),
    W("no-kernel-image", "the ccs this version of pytorch was built for"),
    W("no-kernel-image", "the minimum required cuda capability is"),
    W("triton-unsupported", "too old to be supported by the triton gpu compiler"),
    W("jit-disabled", "ptx jit compilation was disabled"),
    W("jit-disabled", "error_?jit_?compilation_?disabled"),
    W("jit-warning", "kernels will be jit-compiled from ptx"),
    W("jit-warning", r"requires cuda_version >= \d{1,20} (?:for|to)…(?:slow|fast) startup"),
    W("ptxas-missing", "couldn.t (?:invoke|get) ptxas", weak="yes"),
    W("ptxas-missing", "failed to launch ptxas", weak="yes"),
    W("ptxas-missing", "running ptxas --version returned", weak="yes"),
    W("ptxas-missing", "relying on driver to perform ptx compilation", weak="yes"),
    W(
        "ptxas-missing",
        "invoking (?:ptxas|gpu asm compilation) (?:is )?(?:not )?supported on",
        reason="windows",
        weak="yes",
    ),
    W("ptxas-missing", "ptxas not found", weak="yes"),
    W("ptxas-missing", "ptxas does not support cc", reason="old", weak="yes"),
    W("ptxas-missing", "ptxas too old", reason="old", weak="yes"),
    W("ptxas-missing", r"you are using ptxas \S{1,12}(?:,)? which is older", reason="old", weak="yes"),
    W("ptxas-missing", r"ptxas fatal : value 'sm_\w{1,20}' is not defined for option", reason="old", weak="yes"),
    W("ptxas-missing", r"ptxas (?!application)\S{1,200}, line \d{1,20}; fatal : unsupported \.version", reason="old"),
    W("ptxas-missing", "ptxas returned an error during compilation of ptx to sass"),
    W("ptxas-missing", "couldn.t find a suitable version of ptxas"),
    W("ptxas-missing", "no ptx compilation provider is available"),
    W("ptxas-missing", "(?:xlaruntimeerror|runtimeerror|op_requires failed).{0,120}(?:launch|find|bin/) ptxas"),
    W("libdevice-missing", "libdevice not found at"),
    W("libdevice-missing", "libdevice is required by this hlo module"),
    W("libdevice-missing", "find libdevice directory…jit compilation failed"),
    W("libdevice-missing", "can.t find libdevice directory", weak="yes"),
)

_MEMORY = (
    W("out-of-memory", r"cuda(?: (?:runtime )?(?:error|failure))?(?: \(?\d{1,3}\)?)? :? ['\"]?out of memory"),
    W("out-of-memory", r"\(2 vs\. 0\) out of memory"),
    W("out-of-memory", r'cudaerrormemoryallocation(?!\) "cudagetdevicecount)'),
    W("out-of-memory", "cudamalloc failed: out of memory"),
    W("out-of-memory", r"oom when allocating tensor(?!.{0,200}device:cpu)"),
    W("out-of-memory", "resource.exhausted: (?:out of memory|failed to allocate)"),
    W("out-of-memory", "dst tensor is not initialized"),
    W("out-of-memory", r"gpu_\d{1,20}_bfc\) ran out of memory trying to allocate(?!…not a failure)"),
    W("out-of-memory", "(?<!host:\\s)cuda_error_out_of_memory", weak="yes"),
    W("out-of-memory", "could not allocate pinned host memory", subject="pinned", weak="yes"),
    W("out-of-memory", "no available memory for the cache blocks", reason="too-little-reserved"),
    W("out-of-memory", "tokens that can be stored in kv cache", reason="too-little-reserved"),
    W("out-of-memory", "is larger than the available kv cache memory", reason="too-little-reserved"),
    W("out-of-memory", "please try to increase --mem-fraction-static", reason="too-little-reserved"),
    W("out-of-memory", "on startup is less than desired gpu memory utilization", reason="too-much-reserved"),
    W("handle-failed", "cublas_status_alloc_failed", subject="cuBLAS"),
    W("handle-failed", "cudnn_status_alloc_failed", subject="cuDNN"),
    W("handle-failed", "cublas_status_not_initialized", subject="cuBLAS"),
    W("handle-failed", "failed to create cublas handle", subject="cuBLAS"),
    W("handle-failed", "could not create cudnn handle", subject="cuDNN"),
    W("handle-failed", "cudnn_status_not_initialized", subject="cuDNN", weak="yes"),
    W("handle-failed", "failed to get convolution algorithm", subject="cuDNN", weak="yes"),
    W("handle-failed", "dnn library initialization failed", subject="cuDNN", weak="yes"),
    W("handle-failed", "unable to find a valid cudnn algorithm", subject="cuDNN", weak="yes"),
    W("handle-failed", r"blas \w{0,2}gemm\w{0,8} launch failed", subject="cuBLAS", weak="yes"),
    W("handle-failed", r"solverdncreate\(.{0,30}failed", subject="cuSOLVER", weak="yes"),
    # Windows translates the words, and not the number.
    W("paging-file", r"winerror 1455\b"),
    W("paging-file", r"os error 1455\b"),
    W("paging-file", "error code: <1455>"),
    W("paging-file", "the paging file is too small"),
    W("shm-too-small", "insufficient shared memory"),
    W("shm-too-small", "is killed by signal: bus error"),
    W("shm-too-small", "nccl warn call to posix_fallocate failed", subject="NCCL"),
    W("shm-too-small", "workers are out of shared memory"),
    W("shm-too-small", "unable to write to file </torch_"),
    W("shm-too-small", r"unable to allocate shared memory \(shm\)"),
    W(
        "shm-too-small",
        "error(?: while creating|: failed to extend)(?: shared memory segment)? (?:/dev/shm/)?nccl",
        subject="NCCL",
    ),
)

_FALSE_ALARMS = (
    W("numa", "could not open file to read numa node"),
    W("numa", "numa node read from sysfs had negative value"),
    W("numa", "could not identify numa node of"),
    W("noise", r"unable to register cu\w{2,6} factory", subject='"already registered"'),
    W("noise", "computation placer already registered", subject='"already registered"'),
    W("noise", "could not find tensorrt", subject="TensorRT"),
    W("noise", "cannot dlopen some tensorrt libraries", subject="TensorRT"),
    W("noise", r"libcuda\.so\.1 is not a symbolic link", subject="libcuda's symbolic link"),
    W("noise", "the caller indicates that this is not a failure", subject="memory for a faster algorithm"),
    W("noise", "plan failed with a cudnnexception…status_not_supported", subject="a failed cuDNN plan"),
    W("noise", "delay kernel timed out", subject="the delay kernel"),
    W("noise", "unable to initialize backend .(?:tpu|rocm)", subject="TPU and ROCm"),
    # The program is built for AMD's GPUs or for a TPU, and has found one.
    W("noise", r"\[rocmdevice\(id=\d", reason="other-maker"),
    W("noise", r"\[tpudevice\(id=\d", reason="other-maker"),
    W("noise", "initialized for platform rocm", reason="other-maker"),
    W("noise", "automatically detected platform rocm", reason="other-maker"),
    W("noise", r"found [1-9]\d? rocm devices", reason="other-maker"),
)

FAULTS = (*_error_codes(), *_DRIVER, *_LIBRARIES, *_KERNELS, *_MEMORY, *_FALSE_ALARMS)
