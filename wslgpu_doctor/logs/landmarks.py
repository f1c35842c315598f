"""The patterns that say how far a start has got, and what it runs on."""

from wslgpu_doctor.logs.patterns import Pattern as W

_NAME = r"(?P<name>[\w(][\w\s()./-]{1,60}?)"
_CAPABILITY = r"(?P<major>\d\d?)\.(?P<minor>\d)"
_VERSION = r"\d{1,4}\.\d{1,3}(?:\.\d{1,3})?"

START_UP = (
    W("imported", "onednn custom operations are on"),
    W("imported", r"could not load dynamic library .(?:lib)?cudart"),
    W("imported", "could not find cuda drivers on your machine"),
    W("imported", "tensorflow binary is optimized to use available cpu instructions"),
    W("imported", "kernel (?:re)?started: [0-9a-f]{8}-"),
    # Up to TensorFlow 2.11, the first step in making devices prints one of these.
    W("cpu-features", "your cpu supports instructions that this tensorflow binary"),
    W("cpu-features", "tensorflow binary is optimized with (?:oneapi|intel)"),
    W("opened", r"successfully opened (?:dynamic|cuda) library (?P<file>[\w.]{1,60}\w)"),
    W("driver-failed", "failed call to cuinit"),
    W("found", r"found device \d{1,3} with properties"),
    W("adding", "adding visible gpu devices"),
    W("context", "device interconnect streamexecutor"),
    W("context", "device peer to peer matrix"),
    W("created", r"creat(?:ed|ing) (?:tensorflow )?device \(?\S{0,80}gpu:\d"),
    W("xla-service", "initialized for platform cuda"),
    W("xla-service", "executing computations on platform cuda"),
    W("cudnn-loaded", r"loaded cudnn version \d"),
    W("computing", "tensorfloat-32 will be used for the matrix"),
    W("xla-compiled", "compiled cluster using xla"),
    W("epoch", r"epoch (?P<number>[1-6])/\d"),
    # The last lines of Paddle and of darknet before their first kernels.
    W("first-kernels", r"device: \d\d?, cudnn version: \d"),
    W("first-kernels", "please note: device:"),
    W("first-kernels", "layer filters size"),
    W("first-kernels", "create cuda-stream -"),
    W("first-kernels", r"create cudnn-handle \d"),
)

# These would match most lines of a long log, so they are sought only near a start.
PROGRESS = (
    W(
        "bar",
        r"(?<![\d/])(?P<done>\d{1,9})/(?P<steps>\d{1,9})(?: (?:\[[=>.]{1,60}\]|[^\s\d]{5,90}))?(?: -)? "
        r"(?P<seconds>\d{1,7})s(?:(?: - \S{1,12}/epoch)?(?: -)? (?P<pace>\d{1,7}(?:s|ms|us))/(?:step|sample))?(?!\w)",
    ),
    W("bar", r"(?<![\d/])(?P<done>\d{1,9})/(?P<steps>\d{1,9}) \[[=>.]{1,60}\] - eta", unfinished="yes"),
)

GPUS = (
    W("gpu", f"name: {_NAME} computecapability: {_CAPABILITY}"),
    W("gpu", rf"name: {_NAME} major: (?P<major>\d\d?) minor: (?P<minor>\d)", old_format="yes"),
    # The first releases give the name a line of its own, so a prefix may come between.
    W("gpu", r"major: (?P<major>\d\d?) minor: (?P<minor>\d) memoryclockrate", old_format="yes"),
    W("gpu", f"with cuda compute capability {_CAPABILITY}"),
    W("gpu", rf"name: {_NAME}, pci bus id: [\w:.]{{1,20}}, compute capability: {_CAPABILITY}"),
    W("gpu", rf"streamexecutor (?:device )?[(\[]\d\d?[)\]]: {_NAME}, compute capability {_CAPABILITY}"),
    W("gpu", f"binaries compatible with compute capability {_CAPABILITY}"),
    W(
        "gpu",
        r"(?:(?P<name>(?:nvidia|geforce|tesla|quadro) [\w\s-]{1,40}?) )?with cuda capability sm_(?P<sm>\d{2,3})",
    ),
    W("gpu", rf"found gpu\d {_NAME} which is of (?:cuda|compute) capability (?:\(cc\) )?{_CAPABILITY}"),
    W("gpu", r"compute_capability = (?P<sm>\d{2,3})0, cudnn_half = \d, gpu: (?P<name>[^\n]{1,60})", ready="yes"),
    W("gpu", f"ptxas does not support cc {_CAPABILITY}"),
    W("gpu", r"value 'sm_(?P<sm>\d{2,3})a?' is not defined for option"),
    W("gpu", rf"device \d\d?: {_NAME}, compute capability {_CAPABILITY}", in_use="yes"),
    W("gpu", rf"(?:cuda|gpu) (?:compute )?capability:? {_CAPABILITY}, driver api version", in_use="yes"),
    W(
        "gpu",
        rf"library=cuda (?:variant=\S{{1,9}} )?compute={_CAPABILITY}"
        rf"(?:[^\n]{{0,60}}?(?:name|description)=\"(?P<name>[^\"\n]{{1,60}}))?",
        in_use="yes",
    ),
    W("gpu", f"your device is of cuda capability {_CAPABILITY}"),
    W("cuda", r"runtime api version: (?P<cuda>\d\d?\.\d)"),
    W("cuda", r"cuda used to build pytorch: (?P<cuda>\d\d?\.\d)"),
    W("cuda", r"nccl version [\d.]{1,12}\+cuda(?P<cuda>\d\d?\.\d)"),
    W("cudnn", r"cudnn(?: version)?: (?P<cudnn>\d\d?\.\d|\d{4,5}\b)"),
    W("built-for", r"archs = (?P<architectures>\d{3,4}(?:,\d{3,4}){0,30})"),
    # Devices were named like this up to TensorFlow 1.3.
    W("cuda", r"creating tensorflow device \(/gpu:\d", cuda="8"),
    W("memory", r"memory usage: (?P<free>\d{1,15}) bytes free, (?P<total>\d{1,15}) bytes total"),
)

# Sought only near a start. The model's name tells the capability where no line states one.
GPU_MODELS = tuple(
    W("gpu-model", rf"{brand}[\s_]{{1,2}}\w") for brand in ("nvidia", "geforce", "tesla", "quadro", "rtx", "gtx")
)
# The GPU is in use, but unlike TensorFlow's device this is not the end of a start.
GPU_IN_USE = (
    W("in-use", r"device[:=]? (?:is |set to |to use: )?['\"]?cuda\b(?! (?:is|not|un))"),
    W("in-use", r"offloaded [1-9]\d{0,3}/\d{1,4} layers to gpu"),
    W("in-use", r"# (?:gpu|cuda) blocks: [1-9]"),
    W("in-use", r"gpu kv cache size: [1-9]"),
    W("in-use", "graph capturing finished in"),
    W("in-use", r"cuda memory pool is created on device \d"),
    W("in-use", r"load weight end\.…avail mem="),
    W("in-use", r"cudadev \d…init complete"),
)

# The first sighting of each of these is all that is needed.
SET_UP = (
    W("ready", r"gpu available: true(?: \(cuda\))?, used: true"),
    W("ready", r"physicaldevice\(name=./physical_device:gpu"),
    W("ready", r"\[(?:cuda|gpu)device\(id=\d"),
    W("ready", r"\[cuda\(id=\d"),
    W("ready", r"cuda:\d \([\w\s-]{1,60}, \d{1,20}(?:\.\d{1,20})?mi?b\)"),
    W("ready", "cuda runtime version…numdevs = [1-9]…result = pass"),
    W("ready", r"num gpus available:? [1-9]"),
    W(
        "framework",
        r"(?<!org_)(?<!org_tensorflow/)tensorflow[/\\](?:core|python|compiler|stream_executor)",
        name="tensorflow",
    ),
    W("framework", "external/local_(?:xla|tsl)", name="tensorflow"),
    W("framework", r"gpu_device\.cc", name="tensorflow"),
    W("framework", r"device_compiler\.h", name="tensorflow"),
    W("framework", r"cpu_feature_guard\.cc", name="tensorflow"),
    W("framework", "(?:warning|info):tensorflow", name="tensorflow"),
    W("framework", r"tensorflow(?: version:?|:|==|-gpu==) v?(?P<version>[12]\.\d\d?\.\d)\b", name="tensorflow"),
    W("framework", "tensorflow (?:requires that|was not built with)", name="tensorflow"),
    W("framework", "ignoring visible gpu device", name="tensorflow"),
    W("framework", "jaxlib", name="jax"),
    W("framework", r"jax\.(?:_src|errors)", name="jax"),
    W("framework", "jax/(?:_src|lib)", name="jax"),
    W("framework", "finished xla compilation of", name="jax"),
    W("source-tree", "external/org_tensorflow", name="any"),
    W("source-tree", "org_tensorflow/tensorflow/(?:cc|core/common_runtime)/", name="runtime"),
    W("framework", r"jax_plugins.xla_cuda(?P<cuda>\d\d)", name="jax"),
    W("framework", r"packages[/\\](?:torch|pytorch_lightning|lightning)[/\\]", name="torch"),
    W("framework", r"torch\.(?:cuda|outofmemory|_c\.)", name="torch"),
    W("framework", "runtimeerror: cud(?:a|nn) (?:error|out of memory)", name="torch"),
    W("framework", "current pytorch install", name="torch"),
    W("framework", "dataloader worker", name="torch"),
    W("framework", "gpu available: (?:true|false)", name="torch"),
    W("framework", r"(?<![\d.])(?P<version>[12]\.\d\d?\.\d)\+cu(?P<wheel>\d{2,3})\b", name="torch"),
    W("driver", rf"driver version: (?P<version>{_VERSION}) cuda version: (?P<ceiling>\d\d\.\d)"),
    W("driver", rf"kmd version: (?P<version>{_VERSION}) cuda umd version: (?P<ceiling>\d\d\.\d)"),
    W("driver", rf"kernel reported version is: (?P<version>{_VERSION})", platform="linux"),
    W("driver", rf"\(driver: (?P<ceiling>\d\d\.\d)\.\d\[(?P<version>{_VERSION})\]; runtime: (?P<cuda>\d\d\.\d)"),
    W("driver", r"driver on your system is too old \(found version (?P<ceiling>\d{4,5})"),
    W("driver", r"cuda-version: (?P<cuda>\d{4,5}) \((?P<ceiling>\d{4,5})\)"),
    W("driver", r"driver.s cuda version is (?P<ceiling>\d\d\.\d)"),
    W("driver", r"application ptx input…current version is .(?P<ptx>[6-9]\.\d)"),
    W(
        "variable",
        r"(?:env: |export )cuda_visible_devices=(?:\"\"|''|[\"']?(?P<value>-1))",
        name="CUDA_VISIBLE_DEVICES",
    ),
    W("variable", "cuda_visible_devices is set to (?:an empty string|(?P<value>-1))", name="CUDA_VISIBLE_DEVICES"),
    W("platform", "could not open file to read numa node", platform="wsl2"),
    W("platform", "/usr/lib/wsl/", platform="wsl2"),
    W("platform", "microsoft-standard", platform="wsl2"),
    W("platform", "wsl environment detected", platform="wsl2"),
    W("platform", "access blocked by the operating system", platform="wsl2"),
    W("platform", "/mnt/[cd]/users/", platform="wsl2"),
    W("platform", r"\.dll\b", platform="windows"),
    W("platform", r"\\site-packages\\", platform="windows"),
    W("platform", r"tensorflow\\core\\", platform="windows"),
    W("platform", "available on native windows", platform="windows"),
    W("platform", "numa node read from sysfs had negative", platform="linux"),
    W("container", "nvidia-container-cli"),
    W("container", "docker: error response from daemon"),
    W("container", "the nvidia driver was not detected"),
)
