from pathlib import Path

from grafana import files
from prometheus import output

print(*output.write(Path(__file__).parent, files.everything()), sep="\n")
