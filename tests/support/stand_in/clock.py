"""A clock that a test shares with the exporter, and can move."""

import os
import time
from pathlib import Path

from tests.support.stand_in.startup import sitecustomize

STARTUP = str(Path(sitecustomize.__file__).parent)


class Clock:
    """Real time plus an offset. A Python program that is started with `env` follows it.

    A move also ends the program's asyncio timeouts that it passes. The test's own time stays real.
    """

    def __init__(self, folder):
        self._path = Path(folder, "shared")
        self._path.touch()
        self._offset, self._directory_hangs, self._error = 0.0, False, 0.0
        self._slurm_error = 0
        self._publish()
        self.env = {"PYTHONPATH": STARTUP, "STAND_IN_SHARED": str(self._path)}

    def now(self):
        """Whole seconds since the epoch, as Slurm counts them."""
        return (
            int(float(self.env.get("STAND_IN_STOPPED_AT", time.time())) + self._offset)
            + self._slurm_error
        )

    def stop_at(self, epoch):
        """For programs that start after this, the time of day changes only by moves."""
        self.env["STAND_IN_STOPPED_AT"] = str(epoch)

    def advance(self, seconds):
        self._offset += seconds
        self._publish()

    def set_host_error(self, seconds):
        """Sets the program's date so far ahead. Its monotonic clock does not move."""
        self._error = seconds
        self._publish()

    def set_slurm_error(self, seconds):
        """Sets Slurm's date so far ahead. The program's clocks do not move."""
        self._slurm_error = seconds

    def hang_directory(self, hangs=True):
        """Holds up the program's look-ups of users, or lets them go on."""
        self._directory_hangs = hangs
        self._publish()

    def _publish(self):
        with self._path.open("r+b") as file:
            packed = sitecustomize.SHARED.pack(self._offset, self._directory_hangs, self._error)
            os.pwrite(file.fileno(), packed, 0)
