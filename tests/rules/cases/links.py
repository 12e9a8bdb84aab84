"""What Prometheus should make of a link's template. It knows only the forms that links use."""

import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

from exporter.rules.model import JOB_ID


def expanded(template: str, labels: Mapping[str, str]) -> str:
    def with_label(found: re.Match[str]) -> str:
        value = labels.get(found[1], "")
        escaped = quote(value, safe="") if "%20" in found[2] else quote_plus(value)
        return value and re.sub("{{.*}}", escaped, found[2])

    task = labels.get("array_task_id")
    job_id = f"{labels['array_job_id']}_{task}" if task else labels.get("job_id", "")
    text = template.replace(JOB_ID, job_id)
    text = re.sub(r"{{ \$labels\.(\w+) \| urlquery }}", lambda m: quote_plus(labels[m[1]]), text)
    return re.sub(r"{{ with \$labels\.(\w+) }}(.*?){{ end }}", with_label, text)
