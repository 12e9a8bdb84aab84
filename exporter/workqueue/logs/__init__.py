"""The logs of Work Queue, TaskVine and Makeflow as a source."""
