from pathlib import Path

from prometheus import files, output

print(*output.write(Path(__file__).parent, files.everything()), sep="\n")
