"""What a job gets where it does not say, from a partition's record or from slurm.conf."""

from exporter.slurm.cluster_model import JobDefaults
from exporter.slurm.parse import values

_MEBIBYTE = 1 << 20


def parse(per_gpu: str, mebibytes_per_cpu: object, mebibytes_per_node: object) -> JobDefaults:
    """`per_gpu` is JobDefaults, such as `DefCpuPerGPU=8,DefMemPerGPU=64000`."""
    given = dict(item.partition("=")[::2] for item in per_gpu.lower().split(","))
    return JobDefaults(
        cpus_per_gpu=_number(given.get("defcpupergpu")),
        memory_per_gpu=_number(given.get("defmempergpu")) * _MEBIBYTE,
        memory_per_cpu=_number(mebibytes_per_cpu) * _MEBIBYTE,
        memory_per_node=_number(mebibytes_per_node) * _MEBIBYTE,
    )


def _number(value: object) -> int:
    return values.count(str(value)) or 0
