"""A coffea analysis of one small file, in two chunks, on TaskVine. It runs under CCTools' Python.

Its argument is the manager's port. It writes what it found to `result.json`.
"""

import json
import sys
from pathlib import Path

import numpy
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema
from coffea.processor.taskvine_executor import TaskVineExecutor


class Count(processor.ProcessorABC):
    def process(self, events):
        return {"events": len(events)}

    def postprocess(self, accumulator):
        return accumulator


data = Path("events.root").resolve()
with uproot.recreate(data) as file:
    file.mktree("Events", {"pt": "float64"}).extend({"pt": numpy.arange(200.0)})
executor = TaskVineExecutor(port=int(sys.argv[1]), filepath=str(Path.cwd()), status=False)
runner = processor.Runner(executor, schema=BaseSchema, chunksize=100)
result = runner({"sample": [str(data)]}, processor_instance=Count(), treename="Events")
Path("result.json").write_text(json.dumps(result))
