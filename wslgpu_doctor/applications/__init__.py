"""The applications that are known by name, one record each. Every source and every cause reads them."""

from wslgpu_doctor.applications.image_uis import COMFYUI, WEBUI
from wslgpu_doctor.applications.llama import LLAMA_CPP, OLLAMA
from wslgpu_doctor.applications.sglang import SGLANG
from wslgpu_doctor.applications.tensorrt_llm import TENSORRT_LLM
from wslgpu_doctor.applications.tgi import TGI
from wslgpu_doctor.applications.trainers import DEEPSPEED, MAXTEXT, UNSLOTH
from wslgpu_doctor.applications.triton_server import TRITON_SERVER
from wslgpu_doctor.applications.vllm import VLLM

# One that runs another comes before it.
APPLICATIONS = (
    TRITON_SERVER,
    TGI,
    TENSORRT_LLM,
    SGLANG,
    VLLM,
    OLLAMA,
    LLAMA_CPP,
    COMFYUI,
    WEBUI,
    UNSLOTH,
    DEEPSPEED,
    MAXTEXT,
)
BY_NAME = {application.name: application for application in APPLICATIONS}
